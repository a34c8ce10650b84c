//! Probes look at the node now, and report success as well as failure.

mod addresses;
mod all;
mod apiserver;
mod blocking;
mod boot;
pub mod booting;
mod certs;
mod changes;
mod cri;
mod disk;
mod etcd;
mod etcd_disk;
mod firewall;
#[cfg(test)]
mod fixture;
pub mod fsync;
mod host;
mod inotify;
mod kubelet;
mod limits;
mod links;
mod mounts;
mod network;
mod pace;
mod peers;
mod pods;
mod ports;
mod pressure;
mod probe;
mod registry;
mod restart;
mod runtime;
mod services;
mod severity;
mod units;

pub use all::all;
#[cfg(any(test, fuzzing))]
pub use changes::fuzz as fuzz_changes;
pub use changes::{Inventory, SharedInventory};
pub use firewall::{closed_port, needed_ports};
pub use pace::{Pace, Wake};
pub use peers::blocked_path;
pub use probe::Probe;
