//! Finds in calico-node's log when BIRD began to drop its sessions permanently.

use quorate_core::model::{Time, seconds_between};

pub const LINES_SEARCHED: usize = 20_000;
const ONE_BURST_SECONDS: f64 = 30.0;

#[derive(Default)]
pub struct Removal {
    /// The first and last line of the latest run of removals, unless sessions came up after it.
    burst: Option<(Time, Time)>,
}

impl Removal {
    pub fn began(&self) -> Option<Time> {
        Some(self.burst?.0)
    }

    pub fn read(&mut self, time: Time, text: &str) {
        let removes = ["Node_", "Global_"]
            .iter()
            .any(|kind| text.split("Removing protocol ").nth(1).is_some_and(|name| name.starts_with(kind)));
        let recent = self.burst.filter(|(_, last)| seconds_between(*last, time) < ONE_BURST_SECONDS);
        if removes {
            self.burst = Some((recent.map_or(time, |(first, _)| first), time));
        } else if text.contains("Adding protocol Node_") || text.contains("Adding protocol Global_") {
            self.burst = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(n: i64) -> Time {
        Time::from_second(n).unwrap()
    }

    #[test]
    fn the_outage_is_dated_by_the_last_burst_of_removals() {
        let mut removal = Removal::default();
        removal.read(second(10), "bird: Removing protocol Node_192_0_2_9");
        removal.read(second(500), "bird: Removing protocol Node_192_0_2_1");
        removal.read(second(502), "bird: Removing protocol Node_192_0_2_2");
        removal.read(second(900), "bird: Removing protocol static1");
        assert_eq!(removal.burst, Some((second(500), second(502))));
        removal.read(second(901), "bird: Adding protocol Node_192_0_2_1");
        assert_eq!(removal.burst, None);
    }
}
