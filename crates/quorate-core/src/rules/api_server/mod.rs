//! The API servers.

use super::prelude::*;

area! {
    "API servers":
    api_server_down,
}
