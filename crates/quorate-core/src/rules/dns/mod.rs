//! Cluster DNS.

use super::prelude::*;

area! {
    "DNS":
    dns_down,
}
