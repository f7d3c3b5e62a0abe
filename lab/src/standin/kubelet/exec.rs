//! `/exec`. The only program in any container is calico-node's `birdcl`.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use hyper::{Request, Response, body::Incoming};
use serde_json::{Value, json};

use super::{channels, pod::Pod, query::Query};
use crate::dir::{self, LabDir};
use crate::http::Body;
use crate::subprocess;

const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;
const SOCKET_IN_POD: &str = "/var/run/calico/bird.ctl";

pub fn serve(
    dir: &LabDir,
    birdcl: Option<&Path>,
    pod: &Pod,
    query: &Query,
    request: Request<Incoming>,
) -> Result<Response<Body>> {
    let argv: Vec<_> = query.all("command").collect();
    let record = format!("{}\n", json!({"pod": pod.name(), "command": argv}));
    dir::append_to(&dir.path(dir::EXEC_LOG))?.write_all(record.as_bytes())?;

    let program = argv.first().copied().unwrap_or_default().to_owned();
    let exists = pod.container_name() == "calico-node" && ["birdcl", "/bin/birdcl"].contains(&program.as_str());
    let command = birdcl.filter(|_| exists).map(|birdcl| {
        let (socket, missing) = (dir.bird_socket(&pod.node.name), dir.on_node(&pod.node.name, "none"));
        let mut command = subprocess::isolated(birdcl);
        command.args(with_real_sockets(&argv[1..], &socket, &missing));
        command
    });
    let wanted = [(STDOUT, query.flag("output")), (STDERR, query.flag("error"))];

    channels::accept(request, async move |channels| {
        // A kubelet first sends an empty message on the first channel that it writes to.
        channels.send(wanted.iter().find(|(_, on)| *on).map_or(STATUS, |(channel, _)| *channel), &[]).await?;
        let Some(mut command) = command else {
            return channels.send(STATUS, not_found(&program).to_string().as_bytes()).await;
        };
        let output = tokio::select! {
            output = command.output() => output?,
            // Dropping the command kills it, which matters when its BIRD is frozen.
            () = channels.closed() => return Ok(()),
        };
        for ((channel, on), data) in wanted.into_iter().zip([&output.stdout, &output.stderr]) {
            // In pieces, as from a pipe, so that clients cannot count on whole lines.
            for piece in data.chunks(4096).filter(|_| on) {
                channels.send(channel, piece).await?;
            }
        }
        channels.send(STATUS, exited(output.status.code().unwrap_or(137)).to_string().as_bytes()).await
    })
}

/// Maps the pod's socket to the node's and every other socket to a missing one, so none of the machine's is reached.
fn with_real_sockets(arguments: &[&str], socket: &str, missing: &str) -> Vec<String> {
    let mut mapped = vec!["-s".to_owned(), socket.to_owned()];
    let mut arguments = arguments.iter().copied();
    while let Some(argument) = arguments.next() {
        match argument.split_once('s').filter(|_| argument.starts_with('-')) {
            Some((flags, attached)) => {
                let path = if attached.is_empty() { arguments.next() } else { Some(attached) };
                mapped.push(format!("{flags}s"));
                mapped.extend(path.map(|path| if path == SOCKET_IN_POD { socket } else { missing }.to_owned()));
            }
            None => mapped.push(argument.to_owned()),
        }
    }
    mapped
}

fn exited(code: i32) -> Value {
    if code == 0 {
        return json!({"metadata": {}, "status": "Success"});
    }
    json!({
        "metadata": {}, "status": "Failure", "reason": "NonZeroExitCode",
        "message": format!("command terminated with non-zero exit code: exit status {code}"),
        "details": {"causes": [{"reason": "ExitCode", "message": code.to_string()}]},
    })
}

fn not_found(program: &str) -> Value {
    let cause = format!("error executing command in container: exec: {program:?}: executable file not found in $PATH");
    json!({
        "metadata": {}, "status": "Failure", "reason": "InternalError", "code": 500,
        "message": format!("Internal error occurred: {cause}"), "details": {"causes": [{"message": cause}]},
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_the_socket_option_is_mapped() {
        let mapped = |arguments: &[&str]| with_real_sockets(arguments, "node", "missing").join(" ");
        assert_eq!(mapped(&["show", "status"]), "-s node show status");
        assert_eq!(mapped(&["-r", "-s", SOCKET_IN_POD, "show"]), "-s node -r -s node show");
        assert_eq!(mapped(&["-rs", "/var/run/calico/bird6.ctl"]), "-s node -rs missing");
        assert_eq!(mapped(&["-s/elsewhere.ctl"]), "-s node -s missing");
    }
}
