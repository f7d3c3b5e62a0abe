//! The manual's commands, typed into a shell on the lab as a reader would type them.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::harness::{Lab, PATIENCE, QUORATE, Terminal, User, within};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Together, these lists name every page that has commands. A page can depend on what the earlier ones leave behind.
const ON_A_WHOLE_CLUSTER: &str = "docs/reference/what-if docs/reference/commands docs/reference/unattended docs/reference/actions \
    docs/reference/changes docs/reference/sources docs/reference/snapshots docs/reference/recordings docs/reference/walkthroughs \
    docs/upgrades docs/reference/hosts docs/reference/settings docs/install docs/contributing/real-cluster docs/reference/restore";
const BEFORE_A_ROUTE_IS_SET: &str =
    "docs/practice README docs/reference/etcd docs/reference/load-balancers docs/contributing/lab-cloud";
const AFTER_A_ROUTE_IS_SET: &str = "docs/reference/traffic docs/incident docs/contributing/lab";

/// How such a line starts, and why it is not typed here.
const NOT_TYPED: &[(&str, &str)] = &[
    ("cargo ", "it builds"),
    ("scripts/run", "it builds"),
    ("scripts/test", "it is running"),
    ("scripts/package", "it builds"),
    ("sudo ", "it changes this machine"),
    ("ctr ", "real_node runs it"),
    ("target/debug/quorate-lab up", "the lab is up"),
    ("quorate record - | ...", "it is a sketch"),
    ("quorate fix", "fixes runs it in an outage"),
    ("quorate resume --ssh", "restoring runs it after a host is lost"),
    ("quorate undo --ssh", "restoring runs it after a host is lost"),
];

/// Lines that end in exit code 1 on the lab, because it has what they look for or a guard is in the way.
const FIND_SOMETHING: &str = r"check --(upgrade|remove)|diff |lb why|etcd recover|# fails at|guide .* --plain";
/// Lines that go on until Ctrl-C, with what they say once they are under way.
const GO_ON: [(&str, &str); 3] = [("logs --follow", ""), ("record incident", "first read"), ("--plain", "1.")];

fn commands(page: &str) -> Vec<String> {
    let text = std::fs::read_to_string(Path::new(ROOT).join(page)).unwrap().replace("\\\n", "");
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let is_typed = |line: &&str| NOT_TYPED.iter().all(|(start, _)| !line.starts_with(start));
    let lines = blocks.flat_map(str::lines).filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.filter(is_typed).map(String::from).collect()
}

fn pages_under(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { pages_under(&path) } else { vec![path] }).collect()
}

struct Reader {
    terminal: Terminal,
    /// Where the manual names something of the reader's own.
    own: Vec<(&'static str, String)>,
    user: User,
}

impl Reader {
    fn at(lab: &Lab) -> Self {
        let (built, tools) = (Path::new(QUORATE).parent().unwrap(), Path::new(lab.fact("/kubectl")).parent().unwrap());
        let user = User::new()
            .with("PATH", &format!("{}:{}:/usr/bin:/bin", built.display(), tools.display()))
            .with("QUORATE_TOOLS", tools.parent().unwrap().to_str().unwrap())
            .with("QUORATE_LAB", lab.path("").to_str().unwrap())
            .with("PS1", "[exit $?] ");
        std::os::unix::fs::symlink(built.parent().unwrap(), user.path("target")).unwrap();
        std::os::unix::fs::symlink(Path::new(ROOT).join("scripts"), user.path("scripts")).unwrap();
        let own = vec![
            ("--publish bastion", "--publish cp-1".into()),
            ("/var/log/syslog", user.write("syslog", "etcd has started\n")),
            ("@19:04:50", "@end".into()),
            ("feed.qrec", "incident.qrec".into()),
            ("helm template ./chart", "cat manifests/*".into()),
            ("calicoctl get", "kubectl get".into()),
            ("export YC_TOKEN=$(yc iam create-token)", "true".into()),
            ("b1g...", "$YC_FOLDER_ID".into()),
            ("/run/haproxy/admin.sock", "$QUORATE_LAB/edge/0.sock".into()),
            ("--standby sorry\r", "--standby sorry1\r".into()),
        ];
        let terminal = Terminal::open(&user, &["bash", "--norc", "--noediting"]);
        terminal.line(&["[exit 0]"]);
        Self { terminal, own, user }
    }

    fn follows(&mut self, pages: &str) {
        for line in pages.split_whitespace().flat_map(|page| commands(&format!("{page}.md"))) {
            self.types(&line);
        }
    }

    /// Confirms an action, quits a console and interrupts what would go on.
    #[track_caller]
    fn types(&mut self, line: &str) {
        let [ended, asks] = [r"\[exit (\d+)\] $", r"Type (\S+) to run this on .*: $"].map(|it| Regex::new(it).unwrap());
        let typed = self.own.iter().fold(format!("{line}\r"), |line, (theirs, ours)| line.replace(theirs, ours));
        let (start, began) = (self.terminal.raw().len(), std::time::Instant::now());
        let (terminal, mut has_answered) = (&mut self.terminal, false);
        let goes_on = GO_ON.iter().find(|(part, _)| line.contains(part)).map(|(_, sign)| *sign);
        // A console records once it has read the cluster, and `report` needs a recording.
        let recordings = self.user.path(".local/state/quorate/recordings");
        let may_quit = || !line.starts_with("quorate  ") || recordings.exists();
        terminal.press(&typed);
        let code = within(3 * PATIENCE, || {
            let raw = terminal.raw();
            let said = raw[start..].split_once('\n').map_or("", |(_, said)| said);
            if let Some(found) = ended.captures(said) {
                return Ok(found[1].to_owned());
            }
            let answer = match asks.captures(said) {
                Some(found) if goes_on.is_none() => Some(format!("{}\r", &found[1])),
                _ if terminal.is_taken() => (terminal.screen().contains("q quit") && may_quit()).then(|| "q".into()),
                _ => goes_on.filter(|sign| said.contains('\n') && said.contains(sign)).map(|_| "\x03".into()),
            };
            if let Some(keys) = answer.filter(|_| !has_answered) {
                terminal.press(&keys);
                has_answered = true;
            }
            Err(format!("{line}\n{}", terminal.screen()))
        });
        println!("{:5.1} s, exit {code}: {line}", began.elapsed().as_secs_f32());
        let is_expected = match code.as_str() {
            "1" => Regex::new(FIND_SOMETHING).unwrap().is_match(line),
            "130" => goes_on.is_some(),
            other => other == "0",
        };
        assert!(is_expected, "exit {code}: {line}\n{}", terminal.screen());
    }
}

#[test]
fn every_page_with_commands_is_on_a_tour_and_every_link_leads_somewhere() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]+))?\)").unwrap();
    let toured = [ON_A_WHOLE_CLUSTER, BEFORE_A_ROUTE_IS_SET, AFTER_A_ROUTE_IS_SET].join(" ");
    for page in pages_under(&Path::new(ROOT).join("docs")).into_iter().chain([Path::new(ROOT).join("README.md")]) {
        let name = page.strip_prefix(ROOT).unwrap().to_str().unwrap().trim_end_matches(".md");
        let text = std::fs::read_to_string(&page).unwrap();
        let is_toured = toured.split_whitespace().any(|it| it == name);
        assert_eq!(text.contains("```sh"), is_toured, "{name}");
        for found in link.captures_iter(&text) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            assert!(target.exists(), "{name}: {}", &found[0]);
            let Some(anchor) = found.get(2) else { continue };
            let slug = |line: &str| {
                line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-").replace([',', '`', '\''], "")
            };
            let headings = std::fs::read_to_string(target).unwrap();
            assert!(
                headings.lines().any(|it| it.starts_with('#') && slug(it) == anchor.as_str()),
                "{name}: {}",
                &found[0]
            );
        }
    }
}

#[test]
fn the_pages_about_looking_and_upgrading_work_as_written() {
    let lab = Lab::up(&[]);
    let mut reader = Reader::at(&lab);
    reader.types(r#"quorate-lab ssh && eval "$(quorate-lab env)""#);
    reader
        .types("mkdir manifests && kubectl get nodes,bgppeers,bgpconfigurations,ippools -o yaml > manifests/all.yaml");
    reader.types("kubectl label node worker-1 rack=r1 zone=a");
    reader.follows(ON_A_WHOLE_CLUSTER);
}

#[test]
fn the_readme_and_the_pages_about_fixing_work_as_written() {
    let lab = Lab::up(&[]);
    let mut reader = Reader::at(&lab);
    reader.follows(BEFORE_A_ROUTE_IS_SET);
    let route =
        "sockets = ['$QUORATE_LAB/edge/0.sock'], backend = 'web', live = ['app1', 'app2'], standby = ['sorry1']";
    let ramp = "ramp = { steps = [50, 100], soak = 1, min_requests = 5 }";
    reader.types(&format!(r#"echo "traffic.web = {{ {route}, {ramp} }}" >> .config/quorate/config.toml"#));
    reader.types(r#"quorate-lab edge-fragile 100 && quorate-lab cloud-state '{"balancers": {"nlb-shop-front": {"status": "ACTIVE"}}}'"#);
    reader.follows(AFTER_A_ROUTE_IS_SET);
}
