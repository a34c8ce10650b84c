//! At a boot the agent starts before the network and the node's services. What has not had its turn yet is no fault.

use crate::{
    config::ProbeName,
    discovery::Node,
    model::{Counts, Round, SECOND, Tick},
};

/// How long a boot may take. systemd waits 2 minutes for the network.
const BOOT_TIME: Tick = 180 * SECOND;

/// Whether the host has just booted, and has no default route yet.
pub fn is_network_starting(node: &Node) -> bool {
    node.time.tick < BOOT_TIME && node.host.default_interfaces().is_some_and(|interfaces| interfaces.is_empty())
}

/// Whether the host has just booted, and systemd has yet to start one of the node's services.
fn are_services_starting(node: &Node) -> bool {
    let mut services = node.units.iter().flat_map(|units| units.services.values());
    node.time.tick < BOOT_TIME && services.any(|unit| unit.waits_to_start)
}

/// Whether the boot has not come far enough for this probe.
pub fn is_too_early(probe: ProbeName, node: &Node) -> bool {
    use ProbeName::{Addresses, Apiserver, Cri, Etcd, Kubelet, Links, Network, Peers, Pods, Registry, Services};
    match probe {
        Cri | Kubelet | Pods => are_services_starting(node),
        Addresses | Apiserver | Etcd | Links | Network | Peers | Registry | Services => {
            are_services_starting(node) || is_network_starting(node)
        }
        _ => false,
    }
}

/// The round's faults stay in the report, but raise no alarm.
pub fn make_mild(round: &mut Round) {
    for seen in round.sightings.iter_mut().filter(|seen| seen.counts != Counts::AsHint) {
        seen.counts = Counts::Never;
    }
}
