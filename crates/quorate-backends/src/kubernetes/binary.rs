//! Lists and watches in Kubernetes' protobuf, read as they arrive. They cost both sides a fraction of the same in JSON.

use bytes::{Buf, Bytes, BytesMut};
use prost::Message;
use prost::encoding::{WireType, decode_key, decode_varint};

pub const ACCEPT: &str = "application/vnd.kubernetes.protobuf, application/json";
const MAGIC: &[u8] = b"k8s\0";
const MAX_ITEM: u64 = 16 << 20;
/// A key and a length.
const MAX_HEAD: usize = 15;
/// The list in its envelope, and an item in the list.
const CONTENT: u32 = 2;
const LIST_METADATA: u32 = 1;

#[derive(Message)]
pub struct ListMetadata {
    #[prost(string, tag = 2)]
    pub resource_version: String,
    #[prost(string, tag = 3)]
    pub next_page: String,
}

#[derive(Default)]
pub struct ListReader {
    unread: Vec<u8>,
    is_past_magic: bool,
    /// The bytes of the list that are still to come, once it has begun.
    left: Option<u64>,
    metadata: ListMetadata,
}

impl ListReader {
    /// `None` if the bytes are malformed, or if `item` says so.
    pub fn feed(&mut self, bytes: &[u8], mut item: impl FnMut(&[u8]) -> Option<()>) -> Option<()> {
        self.unread.extend_from_slice(bytes);
        let mut rest = self.unread.as_slice();
        if !self.is_past_magic {
            if rest.len() < MAGIC.len() {
                return Some(());
            }
            (rest, self.is_past_magic) = (rest.strip_prefix(MAGIC)?, true);
        }
        while self.left != Some(0) {
            let mut after = rest;
            let Ok(((field, WireType::LengthDelimited), length)) =
                decode_key(&mut after).and_then(|key| Ok((key, decode_varint(&mut after)?)))
            else {
                (rest.len() < MAX_HEAD).then_some(())?;
                break;
            };
            if self.left.is_none() && field == CONTENT {
                (rest, self.left) = (after, Some(length));
                continue;
            }
            (length <= MAX_ITEM).then_some(())?;
            let Some(content) = after.split_off(..length as usize) else { break };
            if let Some(left) = &mut self.left {
                *left = left.checked_sub((rest.len() - after.len()) as u64)?;
                match field {
                    CONTENT => item(content)?,
                    LIST_METADATA => self.metadata = ListMetadata::decode(content).ok()?,
                    _ => {}
                }
            }
            rest = after;
        }
        let kept = if self.left == Some(0) { 0 } else { rest.len() };
        self.unread.drain(..self.unread.len() - kept);
        Some(())
    }

    /// `None` if the list was cut short.
    pub fn finish(self) -> Option<ListMetadata> {
        (self.left == Some(0)).then_some(self.metadata)
    }
}

/// The part that all objects have in common.
#[derive(Message)]
pub struct Object {
    #[prost(message, required, tag = 1)]
    pub metadata: Identity,
}

#[derive(Message)]
pub struct Identity {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 3)]
    pub namespace: String,
    #[prost(string, tag = 6)]
    pub resource_version: String,
}

#[derive(Message)]
pub struct Status {
    #[prost(string, tag = 3)]
    pub message: String,
    #[prost(int32, tag = 6)]
    pub code: i32,
}

#[derive(Message)]
struct Envelope {
    #[prost(bytes = "bytes", tag = 2)]
    content: Bytes,
}

fn unwrapped(mut bytes: Bytes) -> Option<Bytes> {
    bytes.starts_with(MAGIC).then(|| bytes.advance(MAGIC.len()))?;
    Some(Envelope::decode(bytes).ok()?.content)
}

/// Each notice of a watch comes after its length.
#[derive(Default)]
pub struct WatchReader(BytesMut);

impl WatchReader {
    /// `notice` gets the type and the object. `None` if the bytes are malformed, or if it says so.
    pub fn feed<T>(&mut self, bytes: &[u8], notice: impl Fn(String, &[u8]) -> Option<T>) -> Option<Vec<T>> {
        #[derive(Message)]
        struct Notice {
            #[prost(string, tag = 1)]
            kind: String,
            #[prost(message, required, tag = 2)]
            object: Raw,
        }
        #[derive(Message)]
        struct Raw {
            #[prost(bytes = "bytes", tag = 1)]
            bytes: Bytes,
        }
        self.0.extend_from_slice(bytes);
        let mut all = Vec::new();
        while let Some(length) = self.0.first_chunk().map(|head| u32::from_be_bytes(*head)) {
            (u64::from(length) <= MAX_ITEM).then_some(())?;
            if self.0.len() < size_of::<u32>() + length as usize {
                break;
            }
            self.0.advance(size_of::<u32>());
            let Notice { kind, object } = Notice::decode(self.0.split_to(length as usize).freeze()).ok()?;
            all.push(notice(kind, &unwrapped(object.bytes)?)?);
        }
        Some(all)
    }
}

/// A refusal comes in the form that was asked for.
pub fn status(body: &[u8]) -> Option<serde_json::Value> {
    let status = Status::decode(unwrapped(Bytes::copy_from_slice(body))?).ok()?;
    Some(serde_json::json!({ "message": status.message }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIST: &[u8] = b"k8s\0\x0a\x02v1\x12\x0d\x0a\x04\x12\x0242\x12\x01a\x12\x02bc\x1a\0\x22\0";

    fn read(bytes: &[u8], at_once: usize) -> Option<(Vec<Vec<u8>>, String)> {
        let (mut reader, mut items) = (ListReader::default(), Vec::new());
        for chunk in bytes.chunks(at_once) {
            reader.feed(chunk, |item| {
                items.push(item.to_vec());
                Some(())
            })?;
        }
        Some((items, reader.finish()?.resource_version))
    }

    #[test]
    fn a_watch_survives_any_chunking() {
        let notice = b"\0\0\0\x13\x0a\x05ADDED\x12\x0a\x0a\x08k8s\0\x12\x02hi";
        for at_once in 1..=2 * notice.len() {
            let (mut reader, stream) = (WatchReader::default(), notice.repeat(2));
            let read = |chunk| reader.feed(chunk, |kind, object| Some((kind, object.to_vec()))).unwrap();
            assert_eq!(Vec::from_iter(stream.chunks(at_once).flat_map(read)), vec![("ADDED".into(), b"hi".into()); 2]);
        }
        assert_eq!(WatchReader::default().feed(br#"{"type": "ADDED"}"#, |_, _| Some(())), None);
    }

    #[test]
    fn a_list_survives_any_chunking_and_one_cut_short_is_no_list() {
        for at_once in 1..=LIST.len() {
            assert_eq!(read(LIST, at_once), Some((vec![b"a".into(), b"bc".into()], "42".into())));
        }
        assert!((0..LIST.len() - 4).all(|length| read(&LIST[..length], 3).is_none()));
    }
}
