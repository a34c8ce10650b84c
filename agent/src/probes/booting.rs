//! The agent starts before the network does, and a network that is not up yet is no fault.

use crate::{
    config::ProbeName,
    discovery::Node,
    model::{Counts, Round, SECOND, Tick},
};

/// How long after the boot the network may still be coming up. systemd waits 2 minutes for it.
const NETWORK_START: Tick = 180 * SECOND;
const NEED_THE_NETWORK: [ProbeName; 8] = [
    ProbeName::Addresses,
    ProbeName::Apiserver,
    ProbeName::Etcd,
    ProbeName::Links,
    ProbeName::Network,
    ProbeName::Peers,
    ProbeName::Registry,
    ProbeName::Services,
];

/// Whether the host has just booted, and has no default route yet.
pub fn is_network_starting(node: &Node) -> bool {
    node.time.tick < NETWORK_START && node.host.default_interfaces().is_some_and(|interfaces| interfaces.is_empty())
}

pub fn is_too_early(probe: ProbeName, node: &Node) -> bool {
    NEED_THE_NETWORK.contains(&probe) && is_network_starting(node)
}

/// The round's faults stay in the report, but raise no alarm.
pub fn make_mild(round: &mut Round) {
    for seen in round.sightings.iter_mut().filter(|seen| seen.counts != Counts::AsHint) {
        seen.counts = Counts::Never;
    }
}
