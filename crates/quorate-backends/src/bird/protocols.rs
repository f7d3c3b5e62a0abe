//! Reads the text of `show protocols`, with or without `all`.

use std::collections::BTreeMap;
use std::net::IpAddr;

use jiff::civil;
use jiff::tz::Offset;
use quorate_core::model::text::clean;
use quorate_core::model::{Session, Time};

use crate::birdcl::is_name;

/// BIRD prints a time of day only for the last 20 hours, so one up to 4 hours ahead is clock skew, not yesterday.
const SKEW_SECONDS: i64 = 4 * 3_600;

const STATES: [&str; 8] = ["Established", "Idle", "Connect", "Active", "Passive", "OpenSent", "OpenConfirm", "Close"];

/// `None` unless the text has the table's header. `offset` is the daemon's distance from UTC in seconds.
pub fn parse<'a>(lines: impl Iterator<Item = &'a str>, now: Time, offset: i64) -> Option<Vec<Session>> {
    let is_header = |line: &&str| line.to_ascii_lowercase().split_whitespace().take(3).eq(["name", "proto", "table"]);
    let mut lines = lines.skip_while(|line| !is_header(line)).filter(|line| !line.trim().is_empty()).peekable();
    lines.next()?;
    let (mut sessions, mut words, mut moments) = (Vec::new(), Vec::new(), BTreeMap::new());
    while let Some(row) = lines.next() {
        let details: Vec<_> =
            std::iter::from_fn(|| lines.next_if(|line| line.starts_with(' '))).map(str::trim).collect();
        // Long names push the columns, so only the order of the words is reliable.
        words.clear();
        words.extend(row.split_ascii_whitespace());
        // Thousands of sessions share a few times.
        let moment =
            |first, second| *moments.entry((first, second)).or_insert_with(|| moment(first, second, now, offset));
        sessions.extend(session(&words, &details, moment));
    }
    Some(sessions)
}

fn session<'a>(
    words: &[&'a str],
    details: &[&str],
    mut moment: impl FnMut(&'a str, Option<&'a str>) -> Option<Time>,
) -> Option<Session> {
    let [name, "BGP", _table, protocol_state, since, rest @ ..] = words else { return None };
    let detail = |key: &'static str| details.iter().filter_map(move |line| line.strip_prefix(key)).map(str::trim);
    let address = detail("Neighbor address:").find_map(|address| address.split('%').next()?.parse().ok());
    let routes = |kind: &str| {
        let counts = detail("Routes:").flat_map(|line| line.split(','));
        counts.filter_map(|count| count.strip_suffix(kind)?.trim().parse::<u32>().ok()).reduce(u32::saturating_add)
    };
    let has_time = rest.first().is_some_and(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    let info = &rest[usize::from(has_time)..];
    let state = info.first().copied().filter(|word| STATES.contains(word));
    let error =
        Some(info[usize::from(state.is_some())..].join(" ")).filter(|error| details.is_empty() && !error.is_empty());
    Some(Session {
        is_brief: details.is_empty(),
        peer: address.or_else(|| address_in_name(name))?,
        state: clean(detail("BGP state:").next().or(state).unwrap_or(protocol_state)),
        since: moment(since, rest.first().copied().filter(|_| has_time)),
        last_error: detail("Last error:").next().or(error.as_deref()).map(clean),
        imported: routes("imported"),
        exported: routes("exported"),
        holding_routes: details.contains(&"Neighbor graceful restart active"),
    })
}

/// The names of the BGP protocols in a listing, each with the neighbour that it is named after, if it is.
pub fn names<'a>(lines: impl Iterator<Item = &'a str>) -> impl Iterator<Item = (&'a str, Option<IpAddr>)> {
    lines.filter_map(|row| {
        let mut words = row.split_whitespace();
        let name = words.next().filter(|_| !row.starts_with(' ') && words.next() == Some("BGP"))?;
        Some((name, address_in_name(name).filter(|_| is_name(name))))
    })
}

/// Calico names a protocol after its neighbour: `Node_10_7_0_9_port_1179`, `Mesh_fd00_7__9`.
fn address_in_name(name: &str) -> Option<IpAddr> {
    let (_, address) = name.split_once('_')?;
    let address = address.find('p').map_or(Some(address), |port| address[..port].strip_suffix('_'))?;
    let mut octets = address.split('_').map(str::parse::<u8>);
    match std::array::from_fn(|_| octets.next()) {
        [Some(Ok(a)), Some(Ok(b)), Some(Ok(c)), Some(Ok(d)), None] => Some([a, b, c, d].into()),
        _ => address.replace('_', ":").parse().ok(),
    }
}

fn moment(first: &str, second: Option<&str>, now: Time, offset: i64) -> Option<Time> {
    let zone = Offset::from_seconds(offset.try_into().ok()?).ok()?;
    let time_of_day = |word: &str| word.parse::<civil::Time>().ok().filter(|_| word.contains(':'));
    if let Ok(date) = first.parse::<civil::Date>() {
        return zone.to_timestamp(date.to_datetime(second.and_then(time_of_day).unwrap_or_default())).ok();
    }
    let (date, time) = (zone.to_datetime(now).date(), time_of_day(first)?);
    let candidates = [date.tomorrow().ok()?, date, date.yesterday().ok()?];
    let mut moments = candidates.into_iter().filter_map(|date| zone.to_timestamp(date.to_datetime(time)).ok());
    moments.find(|at| at.as_second() - now.as_second() < SKEW_SECONDS)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LISTING: &str = "BIRD v0.3.3+birdv1.6.8 ready.
Access restricted
name     proto    table    state  since       info
kernel1  Kernel   master   up     2026-02-27
  Routes:         9 imported, 9 exported, 9 preferred

Node_192_0_2_7_port_1179 BGP      master   up     23:59:58    Established
  Routes:         8 imported, 2 filtered, 1 exported, 8 preferred
  BGP state:          Established
    Neighbor address: 192.0.2.7

Mesh_fd00_7__9 BGP      master   start  2026-02-27  Active        Socket: Connection refused
  BGP state:          Active
    Neighbor graceful restart active
    Last error:       Socket: Connection refused
";

    #[test]
    fn sessions_are_read_with_their_state_time_error_and_routes() {
        let sessions = parse(LISTING.lines(), "2026-03-01T00:00:05Z".parse().unwrap(), 0).unwrap();
        let up = Session {
            since: "2026-02-28T23:59:58Z".parse().ok(),
            imported: Some(8),
            exported: Some(1),
            ..Session::new("192.0.2.7".parse().unwrap(), "Established")
        };
        let down = Session {
            since: "2026-02-27T00:00:00Z".parse().ok(),
            last_error: Some("Socket: Connection refused".into()),
            holding_routes: true,
            ..Session::new("fd00:7::9".parse().unwrap(), "Active")
        };
        assert_eq!(sessions, [up, down]);
    }

    #[test]
    fn the_one_line_listing_gives_the_same_without_the_details() {
        let read = |text: &str| parse(text.lines(), "2026-03-01T00:00:05Z".parse().unwrap(), 0).unwrap();
        let brief = |it| Session { imported: None, exported: None, holding_routes: false, is_brief: true, ..it };
        let rows: Vec<_> = LISTING.lines().filter(|line| !line.starts_with(' ')).collect();
        assert_eq!(read(&rows.join("\n")), read(LISTING).into_iter().map(brief).collect::<Vec<_>>());
        let long_time = "Name Proto Table\nNode_192_0_2_7 BGP --- up 2026-02-27 10:00:00 Established";
        assert!(read(long_time)[0].is_established() && read(long_time)[0].last_error.is_none());
    }

    #[test]
    fn an_error_is_not_an_empty_list() {
        assert_eq!(parse("BIRD 1.6.8 ready.\nAccess denied".lines(), Time::UNIX_EPOCH, 0), None);
    }

    #[test]
    fn a_daemons_zone_and_a_fast_clock_are_allowed_for() {
        let now = "2026-03-01T10:00:00Z".parse().unwrap();
        assert_eq!(moment("12:59:00.250", Some("Established"), now, 3 * 3_600), "2026-03-01T09:59:00.25Z".parse().ok());
        assert_eq!(moment("10:00:02", None, now, 0), "2026-03-01T10:00:02Z".parse().ok());
    }
}
