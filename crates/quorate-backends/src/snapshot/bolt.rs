//! bbolt, the B+ tree that etcd keeps its data in. bbolt itself maps the file and trusts it; this checks every offset.

use std::fs::File;
use std::os::unix::fs::FileExt;

use quorate_core::model::DamageCause;
use quorate_core::model::text::{bytes, number};

use super::Fault;

pub const MAX_PAGE_SIZE: u64 = 65_536;
const PAGE_SIZES: [u64; 5] = [4_096, 8_192, 16_384, 32_768, MAX_PAGE_SIZE];
const MAGIC: u64 = 0xED0C_DAED;
const FORMAT: u64 = 2;
const NO_FREELIST: u64 = u64::MAX;

/// Of a page's header, of each element after it, and of a bucket's header.
const HEADER: usize = 16;
const BRANCH: u64 = 0x01;
const LEAF: u64 = 0x02;
const FREELIST: u64 = 0x10;
const IS_BUCKET: u64 = 0x01;

const MAX_DEPTH: usize = 24;
/// etcd has about ten.
const MAX_BUCKETS: usize = 64;
/// etcd takes values of 1.5 MiB by default, and a leaf holds up to four of any size.
const MAX_LEAF: u64 = 64 << 20;
/// For the pages that stay in memory while those below them are read.
const MAX_PARENT: u64 = 1 << 20;

/// A little-endian number of `width` bytes.
fn field(bytes: &[u8], at: usize, width: usize) -> Option<u64> {
    Some(bytes.get(at..at + width)?.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
}

/// In either header page, so that one with a flipped bit is still known for a database.
pub fn has_magic(head: &[u8]) -> bool {
    [0].iter().chain(&PAGE_SIZES).any(|page| field(head, *page as usize + 16, 4) == Some(MAGIC))
}

/// FNV-1a, as bbolt seals a header page with.
pub fn checksum(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3))
}

struct Meta {
    page_size: u64,
    root: u64,
    freelist: u64,
    pages: u64,
    transaction: u64,
}

impl Meta {
    const BYTES: usize = 80;

    fn parse(page: &[u8; Self::BYTES]) -> Option<Self> {
        let meta = Self {
            page_size: field(page, 24, 4)?,
            root: field(page, 32, 8)?,
            freelist: field(page, 48, 8)?,
            pages: field(page, 56, 8)?,
            transaction: field(page, 64, 8)?,
        };
        let seal = [field(page, 16, 4)?, field(page, 20, 4)?, field(page, 72, 8)?];
        (seal == [MAGIC, FORMAT, checksum(&page[16..72])] && PAGE_SIZES.contains(&meta.page_size)).then_some(meta)
    }
}

pub struct Database<'a> {
    file: &'a File,
    pub page_size: u64,
    meta: Meta,
    /// No page is read twice, which rules out loops and bounds the work by the file's size.
    reached: Vec<bool>,
    /// The names of those that the walk has come to.
    buckets: Vec<Vec<u8>>,
}

enum Element<'a> {
    Child(u64),
    Bucket(&'a [u8]),
    Value(&'a [u8]),
}

/// How far the keys of one bucket have come.
#[derive(Default)]
struct Order {
    bound: Vec<u8>,
    /// A branch repeats the first key below it, but a leaf's key comes once.
    is_taken: bool,
}

impl Order {
    fn advance(&mut self, key: &[u8], in_leaf: bool) -> bool {
        let in_order = key > self.bound.as_slice() || (key == self.bound && !self.is_taken);
        key.clone_into(&mut self.bound);
        self.is_taken = in_leaf;
        in_order
    }
}

/// Takes a bucket's name, a key, its value and where in the file that is. Its error completes "page N …".
pub type Visit<'a> = dyn FnMut(&[u8], &[u8], &[u8], u64) -> Result<(), &'static str> + 'a;

fn bad_page(id: u64, why: &str) -> Fault {
    Fault::structure(format!("page {id} {why}"))
}

impl<'a> Database<'a> {
    pub fn open(file: &'a File, size: u64) -> Result<Self, Fault> {
        let meta = |id: u64, at: u64| {
            if size < at + Meta::BYTES as u64 {
                return Err(Fault::damaged(DamageCause::Truncated, "it ends within its header"));
            }
            let mut page = [0; Meta::BYTES];
            file.read_exact_at(&mut page, at)?;
            // etcd would fall back to the other one, and may lose its last transaction in silence.
            Meta::parse(&page).ok_or_else(|| bad_page(id, "is not a valid header"))
        };
        let first = meta(0, 0)?;
        let (second, page_size) = (meta(1, first.page_size)?, first.page_size);
        let meta = if second.transaction > first.transaction { second } else { first };
        let needed = meta.pages.saturating_mul(page_size);
        if size < needed {
            let [has, needs] = [size, needed].map(|n| number(n as usize));
            return Err(Fault::damaged(DamageCause::Truncated, format!("it has {has} of its {needs} bytes")));
        }
        Ok(Self { file, page_size, reached: vec![false; meta.pages as usize], meta, buckets: Vec::new() })
    }

    /// Visits every entry of every bucket in the order of their keys, and returns the buckets' names.
    pub fn walk(mut self, visit: &mut Visit) -> Result<Vec<Vec<u8>>, Fault> {
        let freelist = self.meta.freelist;
        if freelist != NO_FREELIST && field(&self.page(freelist)?, 8, 2) != Some(FREELIST) {
            return Err(bad_page(freelist, "is not the list of free pages"));
        }
        let root = self.meta.root;
        let page = self.page(root)?;
        self.descend(visit, root * self.page_size, &page, None, &mut Order::default(), 0)?;
        Ok(self.buckets)
    }

    fn page(&mut self, id: u64) -> Result<Vec<u8>, Fault> {
        if !(2..self.meta.pages).contains(&id) {
            return Err(bad_page(id, "is referenced, but is outside the data"));
        }
        let mut page = vec![0; self.page_size as usize];
        self.file.read_exact_at(&mut page, id * self.page_size)?;
        if field(&page, 0, 8) != Some(id) {
            return Err(bad_page(id, "does not carry its own number"));
        }
        let span = field(&page, 12, 4).unwrap_or(0) + 1;
        let reached = self.reached.get_mut(id as usize..(id + span) as usize);
        let reached = reached.ok_or_else(|| bad_page(id, "runs past the end of the data"))?;
        if reached.contains(&true) {
            return Err(bad_page(id, "is used twice"));
        }
        reached.fill(true);
        if span * self.page_size > MAX_LEAF {
            let why = format!("has a page larger than {}", bytes(MAX_LEAF));
            return Err(Fault::Refused(why, "Use `etcdutl snapshot status`."));
        }
        page.resize((span * self.page_size) as usize, 0);
        self.file.read_exact_at(&mut page[self.page_size as usize..], (id + 1) * self.page_size)?;
        Ok(page)
    }

    /// `bucket` is `None` in the root, which holds only buckets. etcd has none within another.
    fn descend(
        &mut self,
        visit: &mut Visit,
        at: u64,
        page: &[u8],
        bucket: Option<&[u8]>,
        order: &mut Order,
        depth: usize,
    ) -> Result<(), Fault> {
        let id = at / self.page_size;
        let place = |part: &[u8]| at + (part.as_ptr().addr() - page.as_ptr().addr()) as u64;
        let is_parent = bucket.is_none() || field(page, 8, 2) == Some(BRANCH);
        if depth > MAX_DEPTH || (is_parent && page.len() as u64 > MAX_PARENT) {
            return Err(bad_page(id, "does not fit into a tree of keys"));
        }
        for (key, element) in elements(page).ok_or_else(|| bad_page(id, "is not a page of keys"))? {
            if !order.advance(key, !matches!(element, Element::Child(_))) {
                return Err(bad_page(id, "has a key out of order"));
            }
            match (element, bucket) {
                (Element::Child(child), _) => {
                    let page = self.page(child)?;
                    self.descend(visit, child * self.page_size, &page, bucket, order, depth + 1)?;
                }
                (Element::Value(value), Some(bucket)) => {
                    visit(bucket, key, value, place(value)).map_err(|why| bad_page(id, why))?;
                }
                (Element::Bucket(header), None) if header.len() >= HEADER && self.buckets.len() < MAX_BUCKETS => {
                    self.buckets.push(key.into());
                    let order = &mut Order::default();
                    match field(header, 0, 8).filter(|root| *root != 0) {
                        None => {
                            let inline = &header[HEADER..];
                            self.descend(visit, place(inline), inline, Some(key), order, depth + 1)?;
                        }
                        Some(root) => {
                            let page = self.page(root)?;
                            self.descend(visit, root * self.page_size, &page, Some(key), order, depth + 1)?;
                        }
                    }
                }
                _ => return Err(bad_page(id, "has an entry that etcd does not write")),
            }
        }
        Ok(())
    }
}

/// `None` unless each element begins where the one before it ends, as bbolt writes them.
fn elements(page: &[u8]) -> Option<Vec<(&[u8], Element<'_>)>> {
    let (kind, count) = (field(page, 8, 2)?, field(page, 10, 2)? as usize);
    (kind == LEAF || (kind == BRANCH && count > 0)).then_some(())?;
    let mut next = HEADER * (count + 1);
    let each = |start: usize| {
        let word = |i: usize| field(page, start + 4 * i, 4);
        let mut take = |length: u64| {
            let from = next;
            next = from.checked_add(length as usize)?;
            Some((from.checked_sub(start)? as u64, page.get(from..next)?))
        };
        let (place, (found_at, key), element) = if kind == BRANCH {
            (word(0)?, take(word(1)?)?, Element::Child(field(page, start + 8, 8)?))
        } else {
            let (key, (_, value)) = (take(word(2)?)?, take(word(3)?)?);
            (word(1)?, key, if word(0)? == IS_BUCKET { Element::Bucket(value) } else { Element::Value(value) })
        };
        (place == found_at && !key.is_empty()).then_some((key, element))
    };
    (1..=count).map(|i| HEADER * i).map(each).collect()
}
