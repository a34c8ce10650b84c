//! Real reboots: each warning about one comes true, and one that goes well raises no alarm.

use crate::{harness::Node, support::report::Report};

/// The id and subject of each alarm whose `when` is this.
fn alarms<'a>(report: &'a Report, when: Option<&str>) -> Vec<(&'a str, &'a str)> {
    let findings = report.0["findings"].as_array().unwrap().iter();
    let wanted = findings.filter(|it| it["when"].as_str() == when && it["severity"] != "info");
    let mut found: Vec<_> = wanted.map(|it| (it["id"].as_str().unwrap(), it["subject"].as_str().unwrap())).collect();
    found.sort_unstable();
    found
}

#[test]
fn what_is_foretold_for_the_reboot_comes_true() {
    let Some(node) = Node::boot_vm() else { return };
    node.sh("systemctl enable nodewhy docker-registry; lab runtime; lab network; lab standalone; lab pod");
    node.probe_until(|report| report.0["status"] == "healthy" && report.0["stage"] == "network");

    node.sh("systemctl disable kubelet
        sed -i s/failSwapOn:.*/protectKernelDefaults:\\ true/ /var/lib/kubelet/config.yaml
        fallocate -l 64M /swap; chmod 600 /swap; mkswap -q /swap; echo '/swap none swap sw 0 0' >>/etc/fstab
        sed -i /br_netfilter/d /etc/modules-load.d/lab.conf");
    let foretold = [
        ("kernel.module-missing", "br_netfilter"),
        ("kernel.sysctl", "kernel.panic"),
        ("kernel.sysctl", "vm.overcommit_memory"),
        ("kubelet.swap-on", "/swap"),
        ("unit.disabled", "kubelet"),
    ];
    let report = node.until(|report| alarms(report, Some("reboot")) == foretold);
    assert_eq!(report.0["status"], "degraded");

    // The kubelet meets one fault after another, as each is fixed.
    node.reboot_by("systemctl reboot");
    for id in ["unit.disabled", "kubelet.swap-on", "kernel.sysctl"] {
        let is_it = |it: &&serde_json::Value| it["id"] == id && it["severity"] == "critical" && it["when"].is_null();
        let report = node.probe_until(|report| report.0["findings"].as_array().unwrap().iter().any(|it| is_it(&it)));
        node.apply_fix(report.0["findings"].as_array().unwrap().iter().find(is_it).unwrap());
    }
    let report = node.probe_until(|report| alarms(report, None) == [("kernel.module-missing", "br_netfilter")]);
    node.mend(report.first());
    let history = Report::parse(&node.sh("nodewhy history --json"));
    assert_eq!(history.0["boots"].as_array().unwrap().len(), 2);
    // The agent started before DHCP had answered.
    assert!(alarms(&history, None).iter().all(|(id, _)| !id.starts_with("network.")), "{history:?}");
    let mut changes = history.0["changes"].as_array().unwrap().iter();
    assert!(!changes.any(|it| it["subject"] == "192.0.2.10" && it["kind"] == "address"), "{history:?}");
    eprintln!("{}", node.sh("nodewhy history"));
}

/// The kubelet's unit waits for the network, and here the runtime's does too.
const SLOW_NETWORK: &str = r"cd /etc/systemd/system
    printf '[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/sleep 30\n' >slow-network.service
    for unit in kubelet containerd; do
        mkdir -p $unit.service.d
        printf '[Unit]\nWants=slow-network.service\nAfter=slow-network.service\n' >$unit.service.d/wait.conf
    done";

#[test]
fn a_working_node_that_boots_slowly_raises_no_alarm() {
    let Some(node) = Node::boot_vm() else { return };
    node.sh("systemctl enable nodewhy docker-registry containerd kubelet");
    node.sh("lab runtime; lab network; lab standalone; lab pod");
    let is_working = |report: &Report| report.0["status"] == "healthy" && report.0["stage"] == "network";
    node.probe_until(is_working);

    node.sh(SLOW_NETWORK);
    node.reboot_by("systemctl reboot");
    let boot = node.probe_until(is_working).0["boot_id"].take();
    let mut history = Report::parse(&node.sh("nodewhy history --json"));
    history.0["findings"].as_array_mut().unwrap().retain(|it| it["boot_id"] == boot);
    assert!(history.ids().contains(&"cri.socket-unreachable"), "the agent did not see the wait: {history:?}");
    assert_eq!(alarms(&history, None), []);
}
