//! The `plan` tool. It never starts a run, and its gate and transports are closed.

use quorate_actions::Request;
use quorate_core::model::text::{clean, clean_json, shell_word};
use quorate_core::model::{Failure, Guard, Overrides, Plan, Verdict, blocking, invalid};
use quorate_engine::Options;
use serde_json::{Value, json};

use crate::cli::Stop;
use crate::cli::action::plan_json;
use crate::cli::wait::settle;
use crate::setup::Sources;

/// What is allowed is listed, so that a new action or option is refused until someone has looked at it.
/// `etcd save` and `etcd restore` name a file.
pub const ACTIONS: &[&str] = &[
    "fix",
    "rollback",
    "undelete",
    "throttle",
    "unthrottle",
    "policy suspend",
    "policy resume",
    "apiservice remove",
    "csr approve",
    "restart",
    "certs renew",
    "etcd scale",
    "etcd restart",
    "etcd move-leader",
    "etcd defrag",
    "etcd compact",
    "etcd reclaim",
    "etcd backup",
    "etcd recover",
    "etcd remove-member",
    "node label",
    "node cordon",
    "node uncordon",
    "node untaint",
    "bgp set-selector",
    "webhook bypass",
    "webhook restore",
    "autoscaler pause",
    "autoscaler resume",
    "lb exclude",
    "lb include",
    "lb sync",
    "traffic set",
    "traffic ramp",
    "resume",
    "undo",
];

/// None names a file, a command, an address or a Secret, and none confirms or overrides.
const OPTIONS: &str = "--dry-run -n --namespace --edit --to-revision --last-edit --exclude -l --selector \
    --node-selector --peer-selector --only --add-only --to --revision --skip-defrag --rebuild --from --direct \
    --requests --limits --mode --replicas --steps --soak --bypass-dead-webhooks";

const UNTRIED: &str = "The writes were not tried against the API server, so a webhook or a policy may still refuse \
    them. The command tries them before it asks for confirmation.";

fn request(words: &[String]) -> Result<Request, Failure> {
    let is_named = |action: &&str| words.iter().take(action.split(' ').count()).eq(action.split(' '));
    if !ACTIONS.iter().any(is_named) {
        let next_step = format!("Begin with one of: {}. A person can plan the others.", ACTIONS.join(", "));
        return Err(invalid("that action cannot be planned here", next_step));
    }
    let mut options = words.iter().filter(|word| word.starts_with('-')).filter_map(|word| word.split('=').next());
    if let Some(other) = options.find(|option| !OPTIONS.split(' ').any(|allowed| allowed == *option)) {
        let next_step = "Leave it out. A person can pass it to `quorate ... --dry-run`.";
        return Err(invalid(format!("the option {other} is not accepted here"), next_step));
    }
    Request::parse(words).map_err(|why| invalid(why, "Correct the arguments."))
}

pub async fn answer(sources: &Sources, words: &[String]) -> Result<Value, Stop> {
    let request = request(words)?;
    let read_only = Some("`quorate mcp` only reads".into());
    let (engine, _) = settle(sources, Options { read_only, ..sources.for_request(&request).await? }, drop).await?;
    let plan = sources.in_time(engine.remote.plan(&request)).await??;
    Ok(clean_json(&as_json(&plan, &command(sources, words, &plan))))
}

/// It has no --confirm, so the person sees the plan and is asked.
fn command(sources: &Sources, words: &[String], plan: &Plan) -> String {
    let words: Vec<_> = words.iter().filter(|word| *word != "--dry-run").map(|word| shell_word(word)).collect();
    let kubeconfig = sources.global.kubeconfig.as_ref().and_then(|path| std::path::absolute(path).ok());
    let kubeconfig = kubeconfig.map(|path| format!(" --kubeconfig {}", shell_word(&path.to_string_lossy())));
    let context = plan.recipe.cluster.context.as_ref().map(|name| format!(" --context {}", shell_word(name)));
    let flags: String = kubeconfig.into_iter().chain(context).chain([sources.global.ssh_option()]).collect();
    clean(&format!("quorate {}{flags}", words.join(" ")))
}

fn as_json(plan: &Plan, command: &str) -> Value {
    let recipe = &plan.recipe;
    // It fails for every plan here, and says nothing about the person who may run it.
    let guards: Vec<Guard> = plan.guards.iter().filter(|guard| guard.name != "read-only").cloned().collect();
    let is_untried = |guard: &Guard| (guard.name, guard.verdict) == ("dry-run", Verdict::Unknown);
    let in_the_way = blocking(&guards, &Overrides::new());
    let blocked_by: Vec<_> = in_the_way.iter().filter(|guard| !is_untried(guard)).map(|guard| guard.name).collect();
    let mut warnings = plan.warnings.clone();
    warnings.extend(guards.iter().any(is_untried).then(|| UNTRIED.into()));
    let outcome = match () {
        () if recipe.steps.is_empty() => "unneeded",
        () if blocked_by.is_empty() => "planned",
        () => "blocked",
    };
    let mut answer = plan_json(&Plan { guards: guards.clone(), warnings, ..plan.clone() }, &Overrides::new());
    if let Some(fields) = answer.as_object_mut() {
        // An assistant is given nothing to confirm with, and `blocked` would count the writes that were not tried.
        fields.retain(|name, _| !["confirm", "blocked"].contains(&name.as_str()));
        let own = [("outcome", json!(outcome)), ("blocked_by", json!(blocked_by)), ("command", json!(command))];
        fields.extend(own.map(|(name, value)| (name.to_owned(), value)));
    }
    answer
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Request, String> {
        request(&line.split(' ').map(String::from).collect::<Vec<_>>()).map_err(|why| why.detail)
    }

    #[test]
    fn no_argument_names_a_file_a_command_an_address_or_a_secret() {
        for line in [
            "etcd save out.db",
            "etcd --dry-run save out.db",
            "etcd restore in.db",
            "rollback ConfigMap/a/b --snapshot in.db",
            "undelete Secret/a/b --snapshot=in.db",
            "traffic set web 5 --get-command true",
            "traffic set web 5 --sockets admin.sock",
            "traffic ramp web --probe http://localhost",
            "traffic ramp web --prometheus-token-file token",
            "etcd defrag data/kv --auth-secret other",
            "node cordon a --confirm a",
            "node cordon a --override read-only --reason b",
        ] {
            assert!(Request::parse(&line.split(' ').map(String::from).collect::<Vec<_>>()).is_ok(), "{line}");
            assert!(parse(line).is_err_and(|why| why.ends_with(" here")), "{line}");
        }
        assert!(parse("node label -l zone=a rack- --dry-run").is_ok() && parse("undo").is_ok());
    }

    #[test]
    fn every_action_is_allowed_or_left_out_on_purpose() {
        let others = Request::all().into_iter().map(|(words, _)| words).filter(|it| !ACTIONS.contains(&it.as_str()));
        assert_eq!(others.collect::<Vec<_>>(), ["etcd save", "etcd restore"]);
    }
}
