//! The ports that a node listens on, learned without dialling any.

use std::net::{IpAddr, SocketAddr};

use crate::address::Address;

pub struct Listening(Vec<SocketAddr>);

/// The kernel prints an address as little-endian words.
pub fn socket(text: &str) -> Option<SocketAddr> {
    let (address, port) = text.split_once(':')?;
    let word = |at| Some(u32::from_str_radix(address.get(at..at + 8)?, 16).ok()?.to_le_bytes());
    let bytes = (0..address.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let v4 = <[u8; 4]>::try_from(&*bytes).map(IpAddr::from);
    let address = v4.or_else(|_| <[u8; 16]>::try_from(&*bytes).map(IpAddr::from)).ok()?;
    Some(SocketAddr::new(address.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

impl Listening {
    pub(super) fn of<'a>(sockets: impl Iterator<Item = &'a str>) -> Self {
        Self(sockets.filter_map(socket).collect())
    }

    /// For a name instead of an address, the port alone decides.
    pub fn serves(&self, url: &str) -> bool {
        let Ok(Address { host, port, .. }) = Address::parse(url, true) else { return false };
        let is_there =
            |ip: IpAddr| ip.is_unspecified() || host.parse::<IpAddr>().ok().is_none_or(|wanted| wanted == ip);
        self.0.iter().any(|socket| socket.port() == port && is_there(socket.ip()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_counts_on_its_own_address_and_on_all() {
        let lines = ["0A0200C0:094B", "00000000000000000000000000000000:192B", "junk:é"];
        let listening = Listening::of(lines.into_iter());
        let urls = ["192.0.2.10:2379", "192.0.2.11:2379", "192.0.2.11:6443", "etcd-1:2379", "192.0.2.10:2380"];
        assert_eq!(urls.map(|url| listening.serves(url)), [true, false, true, true, false]);
    }
}
