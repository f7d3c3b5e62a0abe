//! The real programs, and how the lab runs them.

pub mod apiserver;
pub mod bird;
pub mod controller_manager;
pub mod etcd;
pub mod sshd;
