//! `/containerLogs`.

use std::rc::Rc;

use anyhow::{Context, Result};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use hyper::{Response, header::CONTENT_TYPE};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::mpsc;

use super::{pod::Pod, query::Query};
use crate::container::Run;
use crate::http::Body;

const LINES_PER_CHUNK: usize = 256;

struct LogStream {
    run: Rc<Run>,
    position: usize,
    /// Where to stop, unless following.
    end: Option<usize>,
    since: Option<Timestamp>,
    timestamps: bool,
    bytes_left: usize,
}

pub fn serve(pod: &Pod, query: &Query) -> Result<Response<Body>> {
    // While a container waits to be restarted, its last run is also the previous one.
    let run = if query.flag("previous") && pod.container.ready.get() {
        let (container, name) = (pod.container_name(), pod.name());
        let missing = || format!("previous terminated container {container:?} in pod {name:?} not found");
        pod.container.previous().with_context(missing)?
    } else {
        pod.container.current()
    };
    let ago = |seconds| Timestamp::now().checked_sub(SignedDuration::from_secs(seconds)).unwrap_or(Timestamp::MIN);
    let log_stream = LogStream {
        position: query.parsed("tailLines")?.map_or(0, |tail| run.written().saturating_sub(tail)),
        end: (!query.flag("follow")).then(|| run.written()),
        since: query.parsed("sinceTime")?.or(query.parsed("sinceSeconds")?.map(ago)),
        timestamps: query.flag("timestamps"),
        bytes_left: query.parsed("limitBytes")?.unwrap_or(usize::MAX),
        run,
    };
    let (sender, mut receiver) = mpsc::channel(1);
    tokio::task::spawn_local(log_stream.send(sender));
    let frames = futures::stream::poll_fn(move |context| {
        receiver.poll_recv(context).map(|chunk| chunk.map(|chunk| Ok(Frame::data(chunk))))
    });
    Ok(Response::builder().header(CONTENT_TYPE, "text/plain").body(StreamBody::new(frames).boxed_unsync())?)
}

impl LogStream {
    async fn send(mut self, client: mpsc::Sender<Bytes>) {
        while self.bytes_left > 0 && self.end.is_none_or(|end| self.position < end) {
            if self.position < self.run.written() {
                if client.send(self.next_chunk()).await.is_err() {
                    return;
                }
            } else if self.run.finished.get().is_some() {
                return;
            } else {
                tokio::select! {
                    () = self.run.changed.notified() => {}
                    () = client.closed() => return,
                }
            }
        }
    }

    fn next_chunk(&mut self) -> Bytes {
        let mut chunk = String::new();
        let limit = self.end.map_or(LINES_PER_CHUNK, |end| LINES_PER_CHUNK.min(end - self.position));
        self.position = self.run.read(self.position, limit, |line| {
            if self.since.is_none_or(|since| line.time >= since) {
                chunk.extend(self.timestamps.then(|| format!("{:.9} ", line.time)));
                chunk.extend([&line.text, "\n"]);
            }
        });
        let mut chunk = Bytes::from(chunk);
        chunk.truncate(self.bytes_left);
        self.bytes_left -= chunk.len();
        chunk
    }
}
