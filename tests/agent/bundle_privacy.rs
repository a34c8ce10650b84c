//! What a bundle leaves out of a node's configs and logs. Each test gives the program an `/etc` of its own.

use crate::{
    program::{NO_PROBES, command, file, finish, path, tool, unshared},
    support::{
        journal::{Line, append, have_writer},
        need::need,
    },
};

/// All the text of a bundle, made where `/etc` has only `configs` and the kubelet has logged `lines`.
fn bundle_of(configs: &[(&str, &str)], lines: &[&str], flags: &[&str]) -> Option<String> {
    let isolation = ["--map-root-user", "--mount", "--net", "--pid", "--fork", "--mount-proc"];
    if !have_writer() || !need(tool("unshare", &[&isolation[..], &["true"]].concat(), "").0 == 0, "user namespaces") {
        return None;
    }
    let (etc, journal) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    file(&etc, "machine-id", "0123456789abcdef0123456789abcdef\n");
    for (name, content) in configs {
        file(&etc, name, content);
    }
    let lines: Vec<_> = lines.iter().map(|line| Line::of("kubelet", line)).collect();
    append(&journal.path().join("system.journal"), &lines);

    let archive = file(&journal, "b.tar.gz", "");
    let bundle =
        command(&[&["bundle", NO_PROBES, "-o", &archive, "--journal-dir", path(journal.path())], flags].concat());
    let setup = format!("mount --bind {} /etc", path(etc.path()));
    let output = finish(unshared(&isolation, &setup, &bundle), b"");
    assert_eq!(output.code, 0, "{}", output.err);
    Some(tool("gzip", &["-dc", &archive], "").1)
}

fn assert_lacks(bundle: &str, marks: &[&str]) {
    let has_mark = |line: &&str| marks.iter().any(|mark| line.to_lowercase().contains(mark));
    let leaks: Vec<_> = bundle.lines().filter(has_mark).map(|line| line.replace('\0', "")).collect();
    assert!(leaks.is_empty(), "{leaks:#?}");
}

fn assert_has(bundle: &str, texts: &[&str]) {
    for text in texts {
        assert!(bundle.contains(text), "{text} is not in {}", bundle.replace('\0', ""));
    }
}

#[test]
fn the_credentials_in_an_address_go_and_its_host_stays() {
    let pod = r#"
kind: Pod
metadata: {name: kube-apiserver}
spec:
  containers:
  - image: r.example/kube-apiserver:v1@sha256:0123abcd
    command: [kube-apiserver, "--etcd-servers=https://ops:planted-a@store.example:2379", --proxy, planted-b@flag-proxy]
    env:
    - {name: HTTPS_PROXY, value: "alice:planted-c@pod-proxy:3128"}
    - {name: http_proxy, value: "alice:/pl anted@planted-d@bare-proxy"}
    - {name: HTTP_PROXY, value: "http://planted-e@token-proxy:3128"}
    - {name: ANY, value: planted-f}
"#;
    let daemon = r#"{
        "registry-mirrors": ["https://planted-g@mirror.example", "https://a/planted-h@other-mirror"],
        "proxies": {"http-proxy": "alice:planted%2Di@docker-proxy:3128", "https-proxy": "planted-j@docker-proxy"}
    }"#;
    let configs = [
        ("kubernetes/manifests/kube-apiserver.yaml", pod),
        ("docker/daemon.json", daemon),
        ("containerd/certs.d/r.example/hosts.toml", "[host.'https://planted-k@key.example']"),
        ("crio/crio.conf", "[crio.runtime]\ndefault_env = ['HTTP_PROXY=planted-l@crio-proxy']"),
    ];
    let lines = ["it sent planted-a planted-c planted-g planted-i planted-k and was refused"];
    let Some(bundle) = bundle_of(&configs, &lines, &[]) else { return };
    assert_lacks(&bundle, &["planted", "pl anted"]);
    assert_has(&bundle, &["@store.example:2379", "@flag-proxy", "@pod-proxy:3128", "@bare-proxy", "@token-proxy:3128"]);
    assert_has(&bundle, &["@mirror.example", "@docker-proxy:3128", "@key.example", "@crio-proxy", "and was refused"]);
    assert_has(&bundle, &["r.example/kube-apiserver:v1@sha256:0123abcd"]);
}

#[test]
fn pseudonyms_replace_names_and_addresses_in_every_place() {
    let k3s = "
node-name: private-a
tls-san: [private-b, private-c.test]
datastore-endpoint: postgres://k3s:pw@private-d:5432/k3s
system-default-registry: private-e
kubelet-arg: [hostname-override=private-f]
";
    let registries = "
mirrors: {private-g: {endpoint: [private-h.test]}, docker.io: {}, '*': {}}
configs: {'private-i:5000': {tls: {insecure_skip_verify: true}}}
";
    let daemon = r#"{
        "insecure-registries": ["private-j:5000", "private-k"],
        "proxies": {"http-proxy": "private-l:3128", "no-proxy": "localhost,.svc,*.private-m.test, private-n"}
    }"#;
    let pod = "
kind: Pod
metadata: {name: etcd}
spec:
  hostAliases: [{ip: 198.51.100.9, hostnames: [private-o]}]
  containers: [{args: [--tls-san, private-p], env: [{name: NO_PROXY, value: 'private-q,.private-r'}]}]
";
    let configs = [
        ("rancher/k3s/config.yaml", k3s),
        ("rancher/k3s/registries.yaml", registries),
        ("docker/daemon.json", daemon),
        ("kubernetes/manifests/etcd.yaml", pod),
        ("containerd/certs.d/private-s:5000/hosts.toml", "capabilities = ['pull']"),
    ];
    let lines = [
        "x509: certificate is valid for private-t, *.private-u.test, kubernetes.default, not private-v",
        "cannot open mysql://k3s:pw@tcp(private-w:3306)/k3s or redis://private-x",
        "members etcd_198.51.100.7_2379 ip-198-51-100-8 peer_198_51_100_9 peer_2001:470:1::7 2001-470-1--8",
        "PRIVATE-A asked for private-g_5000",
    ];
    let marks = ["private-", "198.51.100", "198-51-100", "198_51_100", "2001:470", "2001-470"];
    let Some(plain) = bundle_of(&configs, &lines, &[]) else { return };
    assert_has(&plain, &marks);
    let Some(bundle) = bundle_of(&configs, &lines, &["--pseudonyms"]) else { return };
    assert_lacks(&bundle, &marks);
    assert_has(&bundle, &["tls-san", "docker.io", "localhost,.svc,", "kubernetes.default, not host-", ":5432/k3s"]);
    assert_has(&bundle, &["insecure_skip_verify", "manifests/etcd.yaml.json", "/hosts.toml.json", ".7_2379"]);
}
