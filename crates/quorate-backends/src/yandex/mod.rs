//! Yandex Cloud, over gRPC. Nothing here dials before a call is made.

mod client;
mod credentials;
mod operations;
mod session;
mod survey;

use std::marker::PhantomData;

pub use client::Client;
pub use credentials::{Access, Identity, Profile};
pub use survey::Surveyor;

#[expect(clippy::module_inception, clippy::enum_variant_names, reason = "generated from proto/")]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/yandex.rs"));
}

pub(super) use generated::yandex::cloud as api;

/// One call, by its path. `build.rs` makes a constant for each.
pub struct Method<Request, Response> {
    path: &'static str,
    types: PhantomData<fn(Request) -> Response>,
}

impl<Request, Response> Method<Request, Response> {
    const fn at(path: &'static str) -> Self {
        Self { path, types: PhantomData }
    }

    /// `TargetGroupService/List`.
    fn name(&self) -> &'static str {
        self.path.rsplit('.').next().unwrap_or_default()
    }

    /// The ID under which discovery lists its server.
    fn server(&self) -> &'static str {
        match self.path.split('.').nth(2).unwrap_or_default() {
            "loadbalancer" => "load-balancer",
            "apploadbalancer" => "alb",
            same => same,
        }
    }

    fn only_reads(&self) -> bool {
        let reads = ["/Get", "/List", "/ListOperations", "/GetTargetStates", "IamTokenService/Create"];
        reads.iter().any(|end| self.path.ends_with(end))
    }
}
