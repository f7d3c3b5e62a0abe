//! HAProxy's runtime API: one line in, text out until it closes.

use std::collections::BTreeMap;
use std::time::Duration;

use quorate_core::model::text::clean;
use quorate_core::model::{Counters, Edge, Failure, Instance, Problem, Route, Server, invalid};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};

use super::{Conflict, WeightChange, complete};
use crate::gate::Permit;
use crate::tls::Stream;
use crate::transport;

const REPLY_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_ANSWER: u64 = 16 << 20;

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
        stream.take(MAX_ANSWER).read_to_end(&mut answer).await?;
        Ok::<_, std::io::Error>(String::from_utf8_lossy(&answer).into_owned())
    };
    let outcome = tokio::time::timeout(REPLY_TIMEOUT, exchange).await;
    outcome.map_err(|_| transport::too_slow(&who, REPLY_TIMEOUT))?.map_err(|error| match error.kind() {
        std::io::ErrorKind::PermissionDenied => {
            Failure::new(Problem::Forbidden, format!("{who} denies this user access"), "Join its group, or use sudo.")
        }
        _ => transport::failure(&error, &who, ""),
    })
}

fn refuse_odd_names<'a>(mut names: impl Iterator<Item = &'a str>) -> Result<(), Failure> {
    let odd = names.find(|name| !is_name(name));
    odd.map_or(Ok(()), |name| Err(invalid(format!("`{name}` cannot be a name in HAProxy"), "Correct it.")))
}

/// On one connection, so that all of it comes from one process.
pub async fn read(socket: &str, backend: &str, route: &Route) -> Result<Instance, Failure> {
    refuse_odd_names(route.servers().map(String::as_str).chain([backend]))?;
    let weights: String = route.servers().map(|server| format!(";get weight {backend}/{server}")).collect();
    let query = async |proxy: &str| {
        let answer = ask(socket, &format!("show info;show cli level;show stat {proxy} 6 -1{weights}")).await?;
        parse(&answer, route).map_err(|said| {
            let next_step = "Check `backend`, and that this is a `stats socket` of HAProxy 2.0 or later.";
            invalid(format!("asked for the backend {backend}, HAProxy at {socket} answers: {said}"), next_step)
        })
    };
    let mut instance = query(backend).await?;
    // A frontend of the same name is found first, and has no servers. Only then is the whole table worth its size.
    if instance.servers.is_empty() {
        instance = query("-1").await?;
    }
    if instance.servers.is_empty() {
        return Err(invalid(format!("HAProxy at {socket} has no backend {backend} with servers"), "Check `backend`."));
    }
    complete(instance, route)
}

/// Only `roundrobin` splits requests by weight alone. The others also go by load or by a hash.
fn inexact(algorithm: &str) -> Option<String> {
    let name = match algorithm {
        "roundrobin" => return None,
        "" => return Some("the socket's level is too low to show the `balance` algorithm".into()),
        // HAProxy 2.6 has no name for it in this table.
        "unknown" => "random".into(),
        other => clean(other),
    };
    Some(format!("under `balance {name}` weights decide the share only at 0% and 100%"))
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
        instance.flaws.push("its socket lacks `level admin`, which is required to set a weight".into());
    }
    for line in lines {
        let row: BTreeMap<_, _> = header.iter().copied().zip(cells(line)).collect();
        let cell = |name: &str| row.get(name).copied().unwrap_or_default();
        let number = |name: &str| cell(name).parse::<u64>().unwrap_or(0);
        let name = clean(cell("svname"));
        match name.as_str() {
            _ if matches!(&route.edge, Edge::Haproxy { backend, .. } if backend != cell("pxname")) => {}
            "BACKEND" => instance.inexact = inexact(cell("algo")),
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
pub async fn write(
    _: &Permit,
    socket: &str,
    backend: &str,
    change: &WeightChange<'_>,
) -> Result<Option<Conflict>, Failure> {
    refuse_odd_names(change.writes.iter().map(|(server, _)| server.as_str()).chain([backend]))?;
    let mut overwritten = Vec::new();
    for (server, weight) in change.writes {
        // HAProxy has no compare-and-set. Reading the old weight in the same command shows what was overwritten.
        let answer =
            ask(socket, &format!("get weight {backend}/{server};set weight {backend}/{server} {weight}")).await?;
        let (replaced, said) = answer.split_once('\n').unwrap_or(("", answer.as_str()));
        if !said.trim().is_empty() {
            let detail = format!("HAProxy at {socket} refuses a weight for {server}: {}", said.trim());
            return Err(invalid(detail, "This requires `level admin` on the socket, and `balance roundrobin`."));
        }
        let replaced = replaced.split(' ').next().and_then(|number| number.parse::<u32>().ok());
        let theirs = replaced.filter(|it| it != weight && change.before.get(server).is_some_and(|read| read != it));
        overwritten.extend(theirs.map(|theirs| format!("{server}={theirs}")));
    }
    let what = overwritten.join(" ");
    let report = format!("It overwrote {what}, which someone set on {socket} at the same time.");
    Ok((!overwritten.is_empty()).then_some(Conflict::Overwrote(report)))
}
