//! The calls that change etcd or copy all of it, each made to one member.

use std::time::Duration;

use etcd_client::{
    AlarmAction, AlarmOptions, AlarmType, Client, CompactionOptions, Compare, CompareOp, GetOptions, MemberAddOptions,
    SnapshotStreaming, Txn, TxnOp,
};
use quorate_core::model::{Failure, invalid};

use super::endpoint::{connect, limited};
use super::{Address, Credentials};
use crate::gate::Permit;

/// Longer than the 7 s after which etcd gives a proposal up.
const PROPOSAL_TIMEOUT: Duration = Duration::from_secs(10);
const CHUNK_TIMEOUT: Duration = Duration::from_secs(20);
pub const TEST_KEY: &str = "/quorate/write-test";

pub struct Admin {
    url: String,
    client: Client,
}

pub struct Peer {
    pub id: u64,
    pub name: String,
    pub url: String,
    pub learner: bool,
}

pub struct Download {
    url: String,
    stream: SnapshotStreaming,
}

impl Download {
    /// The next part, and how many bytes are left. The digest comes after that has reached 0.
    pub async fn next(&mut self) -> Result<Option<(Vec<u8>, u64)>, Failure> {
        let part = limited(&self.url, CHUNK_TIMEOUT, self.stream.message()).await?;
        Ok(part.map(|part| (part.blob().to_vec(), part.remaining_bytes())))
    }
}

fn is_compacted(failure: &Failure) -> bool {
    failure.detail.contains("required revision has been compacted")
}

impl Admin {
    pub async fn connect(address: &Address, credentials: &Credentials) -> Result<Self, Failure> {
        Ok(Self { url: address.url.clone(), client: connect(address, credentials).await? })
    }

    pub async fn snapshot(&mut self, _: &Permit) -> Result<Download, Failure> {
        Ok(Download { stream: limited(&self.url, CHUNK_TIMEOUT, self.client.snapshot()).await?, url: self.url.clone() })
    }

    /// It must be asked of the leader.
    pub async fn move_leader(&mut self, _: &Permit, to: u64) -> Result<(), Failure> {
        limited(&self.url, PROPOSAL_TIMEOUT, self.client.move_leader(to)).await.map(drop)
    }

    /// Giving up on it does not stop it.
    pub async fn defragment(&mut self, _: &Permit, limit: Duration) -> Result<(), Failure> {
        limited(&self.url, limit, self.client.defragment()).await.map(drop)
    }

    pub async fn compact(&mut self, _: &Permit, revision: i64, limit: Duration) -> Result<(), Failure> {
        let options = CompactionOptions::new().with_physical();
        match limited(&self.url, limit, self.client.compact(revision, Some(options))).await {
            Err(failure) if !is_compacted(&failure) => Err(failure),
            _ => Ok(()),
        }
    }

    /// Whether the history before `revision` is gone.
    pub async fn is_compacted_to(&mut self, revision: i64) -> Result<bool, Failure> {
        // Revision 0 would mean the newest.
        if revision <= 1 {
            return Ok(true);
        }
        let options = GetOptions::new().with_revision(revision - 1);
        match limited(&self.url, PROPOSAL_TIMEOUT, self.client.get(TEST_KEY, Some(options))).await {
            Err(failure) if is_compacted(&failure) => Ok(true),
            outcome => outcome.map(|_| false),
        }
    }

    /// There is no call here that could disarm CORRUPT.
    pub async fn disarm_nospace(&mut self, _: &Permit) -> Result<(), Failure> {
        let list = self.client.alarm(AlarmAction::Get, AlarmType::None, None);
        let raised = limited(&self.url, PROPOSAL_TIMEOUT, list).await?;
        for alarm in raised.alarms().iter().filter(|alarm| alarm.alarm() == AlarmType::Nospace) {
            let mut options = AlarmOptions::new();
            options.with_member(alarm.member_id());
            let disarm = self.client.alarm(AlarmAction::Deactivate, AlarmType::Nospace, Some(options));
            limited(&self.url, PROPOSAL_TIMEOUT, disarm).await?;
        }
        Ok(())
    }

    /// Writes a key, reads it back and deletes it.
    pub async fn test_write(&mut self, _: &Permit) -> Result<(), Failure> {
        let value = format!("{:x}", fastrand::u64(..));
        limited(&self.url, PROPOSAL_TIMEOUT, self.client.put(TEST_KEY, value.as_str(), None)).await?;
        let read = limited(&self.url, PROPOSAL_TIMEOUT, self.client.get(TEST_KEY, None)).await?;
        limited(&self.url, PROPOSAL_TIMEOUT, self.client.delete(TEST_KEY, None)).await?;
        match read.kvs().first().is_some_and(|stored| stored.value() == value.as_bytes()) {
            true => Ok(()),
            false => Err(invalid("the test key did not read back", "Look at etcd's log.")),
        }
    }

    /// A key that exists is left as it is. Returns whether it reads back.
    pub async fn create(&mut self, _: &Permit, key: &str, value: &str) -> Result<bool, Failure> {
        let is_absent = Compare::version(key, CompareOp::Equal, 0);
        let create = Txn::new().when([is_absent]).and_then([TxnOp::put(key, value, None)]);
        limited(&self.url, PROPOSAL_TIMEOUT, self.client.txn(create)).await?;
        Ok(!limited(&self.url, PROPOSAL_TIMEOUT, self.client.get(key, None)).await?.kvs().is_empty())
    }

    pub async fn count_keys(&mut self) -> Result<usize, Failure> {
        let all = self.client.get("", Some(GetOptions::new().with_all_keys().with_count_only()));
        Ok(limited(&self.url, PROPOSAL_TIMEOUT, all).await?.count().try_into().unwrap_or(0))
    }

    pub async fn peers(&mut self) -> Result<Vec<Peer>, Failure> {
        let list = limited(&self.url, PROPOSAL_TIMEOUT, self.client.member_list()).await?;
        let peer = |it: &etcd_client::Member| {
            let url = Address::parse(it.peer_urls().first()?, true).ok()?.url;
            Some(Peer { id: it.id(), name: quorate_core::model::text::clean(it.name()), url, learner: it.is_learner() })
        };
        Ok(list.members().iter().filter_map(peer).collect())
    }

    pub async fn add_learner(&mut self, _: &Permit, peer_url: &str) -> Result<(), Failure> {
        let add = self.client.member_add([peer_url], Some(MemberAddOptions::new().with_is_learner()));
        limited(&self.url, PROPOSAL_TIMEOUT, add).await.map(drop)
    }

    pub async fn promote(&mut self, _: &Permit, member: u64) -> Result<(), Failure> {
        limited(&self.url, PROPOSAL_TIMEOUT, self.client.member_promote(member)).await.map(drop)
    }

    pub async fn remove_member(&mut self, _: &Permit, member: u64) -> Result<(), Failure> {
        limited(&self.url, PROPOSAL_TIMEOUT, self.client.member_remove(member)).await.map(drop)
    }
}
