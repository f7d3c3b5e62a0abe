//! The `quorate` binary against the lab's real API server, etcd and BIRD, and on files.
#![expect(clippy::unwrap_used, reason = "in a test's helpers, a panic is the failure report")]

mod api_faults;
mod backups;
mod balancers;
mod bgp;
mod calico;
mod cloud;
mod connections;
mod contexts;
mod drivers;
mod etcd;
mod files;
mod fixes;
mod guides;
mod harness;
mod hostile;
mod kubedb;
mod large_cluster;
mod library;
mod logs;
mod maintenance;
mod manual;
mod missing;
mod no_api;
mod pi_day;
mod read_only;
mod real_node;
mod recordings;
mod restoring;
mod scaling;
mod snapshots;
mod terminal;
mod themes;
mod topologies;
mod traffic;
mod upgrade;
