//! Read-only mode, enforced on every request as it leaves. Exec and port-forward are GETs, so "only GET" is not enough.

use http::{Method, Request};
use quorate_core::model::Failure;

use crate::birdcl;

pub const ACCESS_REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";

pub fn read_only<B>(request: Request<B>) -> Result<Request<B>, Failure> {
    if allows(request.method(), request.uri().path(), request.uri().query().unwrap_or_default()) {
        return Ok(request);
    }
    Err(Failure::stopped_by_read_only(format!("{} {}", request.method(), request.uri().path())))
}

fn allows(method: &Method, path: &str, query: &str) -> bool {
    let segments: Vec<_> = path.split('/').collect();
    let subresource = match segments.as_slice() {
        ["", "api", "v1", "namespaces", _, "pods" | "services", _, rest @ ..]
        | ["", "api", "v1", "nodes", _, rest @ ..] => rest.first().copied(),
        _ => None,
    };
    match (method, subresource) {
        (&Method::POST, _) => path == ACCESS_REVIEWS,
        // What goes through a tunnel is fenced by etcd's own transport.
        (&Method::GET, None | Some("log" | "portforward")) => true,
        (&Method::GET, Some("exec")) => {
            let pairs: Vec<_> = form_urlencoded::parse(query.as_bytes()).collect();
            let words: Vec<_> =
                pairs.iter().filter(|(key, _)| key == "command").map(|(_, word)| word.as_ref()).collect();
            pairs.iter().all(|(key, _)| key != "stdin") && birdcl::is_command(&words)
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Sink;
    use crate::kubernetes::{Api, Target, Write};
    use quorate_core::model::ObjectRef;

    #[test]
    fn only_reads_access_reviews_tunnels_and_the_one_command_pass() {
        let passes =
            |method: &str, uri: &str| read_only(Request::builder().method(method).uri(uri).body(()).unwrap()).is_ok();
        let pod = "/api/v1/namespaces/a/pods/b";
        let birdcl = " birdcl -r -s /var/run/calico/bird.ctl show protocols".replace(' ', "&command=");
        for uri in [
            pod.into(),
            format!("{pod}/log"),
            format!("{pod}/portforward?ports=2379"),
            format!("{pod}/exec?{birdcl}"),
            format!("{pod}/exec?{birdcl}&command=all&command=Node_10_7_0_9"),
        ] {
            assert!(passes("GET", &uri), "{uri}");
        }
        assert!(passes("POST", ACCESS_REVIEWS));
        for (method, uri) in [
            ("PATCH", "/api/v1/nodes/a?dryRun=All".into()),
            ("POST", format!("{pod}/eviction")),
            ("DELETE", pod.into()),
            ("PUT", ACCESS_REVIEWS.into()),
            ("GET", format!("{pod}/exec?command=sh")),
            ("GET", format!("{pod}/exec?{birdcl}&command=x")),
            ("GET", format!("{pod}/exec?{birdcl}&command=all&command=x%0Adown")),
            ("GET", format!("{pod}/exec?{birdcl}&stdin=true")),
            ("GET", format!("{pod}/attach")),
            ("GET", "/api/v1/nodes/a/proxy/run".into()),
        ] {
            assert!(!passes(method, &uri), "{method} {uri}");
        }
    }

    #[tokio::test]
    async fn a_client_is_fenced_unless_it_is_made_writable() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let config = kube::Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
        let target = Target::new(String::new(), config);
        let api = Api::connect(target, Sink(tokio::sync::mpsc::channel(1).0)).await;
        let write = Write::delete(&ObjectRef::node("a"), "uid");
        let stopped = api.dry_run(&write, std::time::Duration::from_secs(5)).await.unwrap_err().failure();
        assert_eq!(stopped.detail, "read-only mode stopped DELETE /api/v1/nodes/a");
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err());
    }
}
