//! Stand-ins for what cannot run on loopback without root and images.

pub mod cloud;
pub mod confd;
pub mod kubeadm;
pub mod kubelet;
pub mod nodes;
pub mod operator;
mod quantity;
pub mod relay;
pub mod scheduler;
pub mod services;
pub mod tunnel;
pub mod webhook;
