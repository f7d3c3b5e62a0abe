//! HAProxy's runtime API: one line in, text out until it closes.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};

use super::{complete, unfit};
use crate::backend::tls::Stream;
use crate::backend::transport;
use crate::gate::Permit;
use crate::model::text::clean;
use crate::model::{Counters, Failure, Instance, Problem, Route, Server};

const ANSWER_WITHIN: Duration = Duration::from_secs(3);
const LARGEST_ANSWER: u64 = 16 << 20;

/// The characters that HAProxy allows. Any other could end a command and begin another.
pub fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
}

async fn ask(socket: &str, line: &str) -> Result<String, Failure> {
    let who = format!("HAProxy at {socket}");
    let exchange = async {
        let mut stream: Box<dyn Stream> = match socket.starts_with('/') {
            true => Box::new(UnixStream::connect(socket).await?),
            false => Box::new(TcpStream::connect(socket).await?),
        };
        stream.write_all(format!("{line}\n").as_bytes()).await?;
        let mut answer = Vec::new();
        stream.take(LARGEST_ANSWER).read_to_end(&mut answer).await?;
        Ok::<_, std::io::Error>(String::from_utf8_lossy(&answer).into_owned())
    };
    let outcome = tokio::time::timeout(ANSWER_WITHIN, exchange).await;
    outcome.map_err(|_| transport::too_slow(&who, ANSWER_WITHIN))?.map_err(|error| match error.kind() {
        std::io::ErrorKind::PermissionDenied => {
            Failure::new(Problem::Forbidden, format!("{who} is closed to this user"), "Join its group, or use sudo.")
        }
        _ => transport::failure(&error, &who, ""),
    })
}

fn refuse_odd_names<'a>(mut names: impl Iterator<Item = &'a str>) -> Result<(), Failure> {
    let odd = names.find(|name| !is_name(name));
    odd.map_or(Ok(()), |name| Err(unfit(format!("`{name}` cannot be a name in HAProxy"), "Correct it.")))
}

/// On one connection, so that all of it comes from one process.
pub async fn read(socket: &str, backend: &str, route: &Route) -> Result<Instance, Failure> {
    refuse_odd_names(route.servers().map(String::as_str).chain([backend]))?;
    let weights: String = route.servers().map(|server| format!(";get weight {backend}/{server}")).collect();
    let answer = ask(socket, &format!("show info;show cli level;show stat {backend} 6 -1{weights}")).await?;
    let instance = parse(&answer, route).map_err(|said| {
        let next_step = "Check `backend`, and that this is a `stats socket` of HAProxy 2.0 or later.";
        unfit(format!("asked for the backend {backend}, HAProxy at {socket} answers: {said}"), next_step)
    })?;
    complete(instance, route)
}

/// The error is what stood in place of the table.
pub fn parse(answer: &str, route: &Route) -> Result<Instance, String> {
    let mut parts = answer.split("\n\n").map(str::trim);
    let [info, level, table] = std::array::from_fn(|_| parts.next().unwrap_or_default());
    let unexpected =
        || [table, info, "nothing"].iter().find_map(|part| part.lines().next()).unwrap_or_default().to_owned();
    let mut lines = table.strip_prefix("# ").ok_or_else(unexpected)?.lines();
    let header = cells(lines.next().unwrap_or_default());
    let process = info.lines().filter(|line| line.starts_with("Pid:") || line.starts_with("Start_time_sec:"));
    let mut instance = Instance { process: Some(process.collect()), fails_over: true, ..Instance::default() };
    if level != "admin" {
        instance.flaws.push("its socket lacks `level admin`, which setting a weight takes".into());
    }
    for line in lines {
        let row: BTreeMap<_, _> = header.iter().copied().zip(cells(line)).collect();
        let cell = |name: &str| row.get(name).copied().unwrap_or_default();
        let number = |name: &str| cell(name).parse::<u64>().unwrap_or(0);
        let name = clean(cell("svname"));
        match (name.as_str(), cell("algo")) {
            ("BACKEND", "roundrobin" | "random" | "") => {}
            ("BACKEND", algorithm @ ("static-rr" | "first")) => {
                instance.flaws.push(format!("`balance {algorithm}` does not follow weights that are set at run time"));
            }
            ("BACKEND", algorithm) => {
                instance.cautions.push(format!("under `balance {}` weights give no exact share", clean(algorithm)));
            }
            _ if number("bck") > 0 && route.servers().all(|ours| *ours != name) => {}
            _ => {
                if number("bck") > 0 {
                    instance.flaws.push(format!("{name} is a `backup`, which gets nothing while another server is up"));
                }
                let sum = |names: &[&str]| names.iter().copied().map(number).fold(0, u64::saturating_add);
                let errors = sum(&["hrsp_5xx", "econ", "eresp", "wredis"]);
                // Requests that hang have no error yet, and must not count as good ones. TCP mode counts no answers.
                let answered = errors.saturating_add(sum(&["hrsp_2xx", "hrsp_3xx", "hrsp_4xx", "hrsp_other"]));
                let requests = if cell("hrsp_2xx").is_empty() { number("stot") } else { answered };
                let server = Server {
                    weight: cell("weight").parse().unwrap_or(0),
                    configured: None,
                    up: (cell("status") != "no check").then(|| cell("status").starts_with("UP")),
                    counters: Some(Counters { requests, errors }),
                };
                instance.servers.insert(name, server);
            }
        }
    }
    // The table's weight is the one in effect, which is lower during a slow start.
    for (name, said) in route.servers().zip(parts.chain(std::iter::repeat(""))) {
        let Some(server) = instance.servers.get_mut(name) else { continue };
        let (now, initial) = said.trim_end_matches(')').split_once(" (initial ").ok_or_else(|| said.to_owned())?;
        (server.weight, server.configured) = (now.parse().map_err(|_| said.to_owned())?, initial.parse().ok());
    }
    Ok(instance)
}

/// A check's description is quoted, and may hold commas.
fn cells(line: &str) -> Vec<&str> {
    let mut is_quoted = false;
    let ends_a_cell = |c| {
        is_quoted ^= c == '"';
        c == ',' && !is_quoted
    };
    line.split(ends_a_cell).collect()
}

/// One at a time, since the order only holds if each is known to have been made.
pub async fn write(_: &Permit, socket: &str, backend: &str, writes: &[(String, u32)]) -> Result<(), Failure> {
    refuse_odd_names(writes.iter().map(|(server, _)| server.as_str()).chain([backend]))?;
    for (server, weight) in writes {
        let said = ask(socket, &format!("set weight {backend}/{server} {weight}")).await?;
        if !said.trim().is_empty() {
            let detail = format!("HAProxy at {socket} refuses a weight for {server}: {}", said.trim());
            return Err(unfit(detail, "It takes `level admin` on the socket, and `balance roundrobin` or the like."));
        }
    }
    Ok(())
}
