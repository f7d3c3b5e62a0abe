//! Read-only mode, enforced on every gRPC call as it leaves.

use etcd_client::Channel;
use quorate_core::model::Failure;
use tower::ServiceExt;
use tower::filter::Filter;
use tower::util::BoxCloneSyncService;

const READS: [&str; 5] = [
    "/etcdserverpb.KV/Range",
    "/etcdserverpb.Watch/Watch",
    "/etcdserverpb.Maintenance/Status",
    "/etcdserverpb.Cluster/MemberList",
    "/etcdserverpb.Auth/Authenticate",
];

pub fn channel(channel: tonic::transport::Channel, writable: bool) -> Channel {
    if writable {
        return Channel::Tonic(channel);
    }
    let reads_only = |request: http::Request<tonic::body::Body>| {
        let call = request.uri().path();
        if READS.contains(&call) {
            return Ok(request);
        }
        Err(Failure::stopped_by_read_only(call))
    };
    Channel::Custom(BoxCloneSyncService::new(Filter::new(channel.map_err(tower::BoxError::from), reads_only)))
}

#[cfg(test)]
mod tests {
    use etcd_client::{AlarmAction, AlarmType, Client};

    use crate::etcd::endpoint::within;

    #[tokio::test]
    async fn every_writing_call_is_stopped_before_it_is_sent() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let lazy = tonic::transport::Endpoint::from_shared(url).unwrap().connect_lazy();
        let mut client = Client::from_channel(super::channel(lazy, false), None).await.unwrap();
        let outcomes = [
            within("", client.put("a", "b", None)).await.map(drop),
            within("", client.delete("a", None)).await.map(drop),
            within("", client.compact(1, None)).await.map(drop),
            within("", client.defragment()).await.map(drop),
            within("", client.move_leader(1)).await.map(drop),
            within("", client.member_remove(1)).await.map(drop),
            within("", client.alarm(AlarmAction::Deactivate, AlarmType::Nospace, None)).await.map(drop),
            within("", client.snapshot()).await.map(drop),
        ];
        for outcome in outcomes {
            assert!(outcome.unwrap_err().detail.starts_with("read-only mode stopped /etcdserverpb."));
        }
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err());
    }
}
