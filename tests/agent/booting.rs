//! A host whose network is not up, in namespaces with their own time since the boot and no route at all.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

use crate::{
    program::{command, finish, path, tool, unshared},
    support::{need::need, report::Report},
};

const ISOLATION: [&str; 5] = ["--user", "--map-root-user", "--net", "--time", "--fork"];

/// What `check` says of a registry, this many seconds after the boot. `setup` is a script that runs first.
fn check_at(seconds: i64, setup: &str) -> Report {
    let dir = tempfile::tempdir().unwrap();
    let socket = format!("{}/none.sock", path(dir.path()));
    let node = ["--disable=units,cri,kubelet,fsync", "--journal-dir", path(dir.path()), "--cri-endpoint", &socket];
    let check = command(&[&["check", "--json", "--image=192.0.2.40:5000/app:1"], &node[..]].concat());

    let uptime = Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC).unwrap()).as_secs() as i64;
    let offset = format!("--monotonic={}", seconds - uptime);
    finish(unshared(&[&ISOLATION[..], &[&offset]].concat(), setup, &check), b"").report()
}

#[test]
fn a_network_that_is_not_up_yet_raises_no_alarm_and_one_that_stays_down_does() {
    if !need(tool("unshare", &[&ISOLATION[..], &["ip", "link"]].concat(), "").0 == 0, "time namespaces and ip") {
        return;
    }
    let early = check_at(20, "");
    assert!(early.alarms().is_empty() && early.ids()[0].starts_with("registry.unreachable"), "{early:?}");

    let late = check_at(200, "");
    assert_eq!(late.alarms(), early.ids(), "{late:?}");

    let network_is_up = "ip link add eth0 type veth peer name eth1; ip link set eth0 up; ip link set eth1 up
        ip address add 192.0.2.40/24 dev eth0; ip link set lo up; ip route add default via 192.0.2.1";
    let refused = check_at(20, network_is_up);
    assert_eq!(refused.alarms(), ["registry.unreachable.refused"], "{refused:?}");
}
