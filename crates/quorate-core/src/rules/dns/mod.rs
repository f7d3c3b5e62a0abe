//! Cluster DNS.

use super::prelude::*;

area! {
    "DNS":
    dns_config_invalid,
    dns_down,
    dns_port_mismatch,
}
