//! Users' own rules.

use crate::{
    daemon::Daemon,
    program::{NO_CRI, NO_PROBES, command, file, finish, path, run},
    support::{
        need::{repository, shared},
        report::text,
    },
};

/// The example in the manual.
fn documented_rule() -> String {
    let page = std::fs::read_to_string(repository().join("docs/rules.md")).unwrap();
    page.split("```toml\n").nth(1).unwrap().split("```").next().unwrap().to_owned()
}

#[test]
fn a_users_rule_is_listed_tested_and_used() {
    let dir = tempfile::tempdir().unwrap();
    file(&dir, "site.toml", format!("\u{feff}{}", documented_rule().replace('\n', "\r\n")));
    let with = |args: &[&str], input: &str| {
        finish(command(&[args, &["--rules-dir", path(dir.path())]].concat()), input.as_bytes())
    };
    assert!(with(&["rules", "list"], "").out.contains("site.licence-expired"));
    assert!(with(&["rules", "show", "site"], "").out.contains("storctl renew"));
    assert_eq!(with(&["rules", "test"], "").code, 0);
    let report = with(&["explain", "--json"], "licence from a.example:1 expired").report();
    assert_eq!(report.first()["fix"][0]["command"], "storctl renew a.example:1");
}

#[test]
fn a_bad_file_is_named_with_its_line_and_stops_nothing() {
    let rule = documented_rule();
    for (broken, expected) in [
        (rule.replace("version = 2", "version = 7\nlater = true"), "bad.toml:1: version 7 is unknown"),
        (rule.replace("version = 2", ""), "bad.toml:1: begin the file with `version = 2`"),
        (rule.replace("fatal = true", "fatl = true"), "bad.toml:9: unknown field `fatl`"),
        (rule.replace("severity = \"critical\"", ""), "bad.toml:3: site.licence-expired needs severity"),
        (rule.replace("(?P<server>", "((?P<server>"), "bad.toml:15: pattern"),
        (rule.replace("{{ server }} has", "{{ server has"), "bad.toml:3: template"),
        (rule.replace("renew {{ server }}", "renew '{{ server }}'"), "must not stand inside quotes"),
    ] {
        let dir = tempfile::tempdir().unwrap();
        let bad = file(&dir, "bad.toml", broken);
        let tested = run(&["rules", "test", &bad]);
        assert!(tested.code == 1 && tested.out.contains(expected), "{}", tested.out);
        if expected.contains("fatl") {
            file(&dir, "good.toml", &rule);
            let checks = Daemon::start(&[NO_PROBES, "--rules-dir", path(dir.path())], &[]).report().checks("rules");
            assert!(checks.contains(expected) && checks.contains("ok: loaded"), "{checks}");
        }
    }
}

#[test]
fn a_key_that_cannot_work_is_pointed_out_and_the_file_is_still_used() {
    let child = "[[fault]]\nid = \"site.licence-expired.trial\"\nkey = []\n";
    for (addition, expected) in [
        (child, "key has no effect on site.licence-expired.trial"),
        ("counts = { expected = true }\n", "site.toml:15: this match never counts"),
    ] {
        let dir = tempfile::tempdir().unwrap();
        let tested = run(&["rules", "test", &file(&dir, "site.toml", documented_rule() + addition)]);
        assert!(tested.code == 1 && tested.out.contains(expected), "{}", tested.out);

        let explain = command(&["explain", "--json", "--rules-dir", path(dir.path())]);
        let explained = finish(explain, b"licence from a.example:1 expired");
        assert_eq!(explained.report().first()["id"], "site.licence-expired");
        assert!(explained.err.contains(expected), "{}", explained.err);
    }
}

#[test]
fn an_example_that_fails_is_shown() {
    let dir = tempfile::tempdir().unwrap();
    let tested = run(&["rules", "test", &file(&dir, "a.toml", documented_rule().replace("expires in", "expired in"))]);
    assert!(tested.code == 1 && tested.out.contains("a.toml:15: must not match: licence from"), "{}", tested.out);
}

#[test]
fn a_line_is_traced_to_the_rules_that_match_or_nearly_do() {
    let traced = run(&["rules", "test", "--line", &format!("Jan 02 03:04:05 a kubelet[7]: {NO_CRI}")]);
    assert!(
        traced.out.contains("matches  cri.not-served (cri.toml:") && traced.out.contains("socket=\"/run/c.sock\""),
        "{}",
        traced.out
    );
    assert!(traced.out.contains("nearly   cri.not-served.api-mismatch"), "{}", traced.out);
    assert_eq!((traced.code, run(&["rules", "test", "--line", "all is well"]).code), (0, 1));
}

#[test]
fn every_published_id_is_in_the_catalogue() {
    let Some(published) = shared("causes.txt") else { return };
    let first_words = |text: &str| {
        text.lines()
            .filter_map(|line| line.split(' ').next())
            .filter(|id| id.contains('.'))
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    let (listed, mut missing) =
        (first_words(&run(&["rules", "list"]).out), first_words(&std::fs::read_to_string(published).unwrap()));
    missing.retain(|id| !listed.contains(id));
    assert_eq!(missing, [""; 0]);
}

/// `severity id` of each finding that `explain` gives with this rule file.
fn findings_with(rules: &str, log: &str) -> Vec<String> {
    let dir = tempfile::tempdir().unwrap();
    file(&dir, "site.toml", rules);
    let report = finish(command(&["explain", "--json", "--rules-dir", path(dir.path())]), log.as_bytes()).report();
    let findings = report.0["findings"].as_array().unwrap().iter();
    let active = findings.filter(|finding| finding["cleared"] != true);
    active.map(|finding| format!("{} {}", text(finding, "severity"), text(finding, "id"))).collect()
}

const VERSION_1: &str = include_str!("rules/v1.toml");
const VERSION_2: &str = include_str!("rules/v2.toml");

#[test]
fn a_file_of_version_1_works_as_it_did() {
    check_volume_rules(VERSION_1);
}

#[test]
fn a_file_of_version_2_works_as_it_did() {
    check_volume_rules(VERSION_2);
}

fn check_volume_rules(rules: &str) {
    let dir = tempfile::tempdir().unwrap();
    let tested = run(&["rules", "test", &file(&dir, "site.toml", rules)]);
    assert_eq!(tested.code, 0, "{}", tested.out);
    for (log, severity) in [
        ("volume vol-7 is degraded in pool main", Some("critical")),
        ("volume vol-7 is degraded in pool scratch", Some("warning")),
        ("volume vol-7 missed a heartbeat", Some("info")),
        ("volume vol-7 missed a heartbeat\nvolume vol-7 missed a heartbeat", Some("warning")),
        ("volume vol-7 is resyncing", Some("info")),
        ("volume vol-7 is not attached", Some("info")),
        ("volume vol-7 has one replica", None),
        ("volume vol-7 is degraded in pool main\nvolume vol-7 is healthy again", None),
    ] {
        let expected = Vec::from_iter(severity.map(|severity| format!("{severity} site.volume-degraded")));
        assert_eq!(findings_with(rules, log), expected, "{log}");
    }
}

#[test]
fn every_misspelt_name_fails_the_test() {
    let misspelt = |rules: &str| {
        let rules = rules.replace(r#"subject = ["server"]"#, r#"subject = ["sever"]"#);
        let rules = rules.replace("from {{ server }}", "from {{ srever }}");
        rules.replace("\nexamples", "\nunless = { sorce = 'test' }\nexamples")
    };
    let current = misspelt(&documented_rule());
    let of_version_1 = current.replace("version = 2", "version = 1").replace("values = [\"server\"]\n", "");
    for (rules, is_used) in [(current, false), (of_version_1, true)] {
        let dir = tempfile::tempdir().unwrap();
        let tested = run(&["rules", "test", &file(&dir, "site.toml", &rules)]);
        let log = b"licence from a.example:1 expired";
        let report = finish(command(&["explain", "--json", "--rules-dir", path(dir.path())]), log).report();
        for name in ["sever", "srever", "sorce"] {
            assert!(tested.code == 1 && tested.out.contains(name), "{}", tested.out);
            assert!(report.checks("rules").contains(name), "{report:?}");
        }
        assert_eq!(report.ids() == ["site.licence-expired"], is_used);
    }
}

#[test]
fn a_built_in_fault_can_be_given_another_severity_and_nothing_else() {
    let with = |key: &str| format!("version = 1\n[[fault]]\nid = \"cri.not-served\"\n{key}\n");
    assert_eq!(findings_with(&with("severity = \"warning\""), NO_CRI), ["warning cri.not-served"]);
    let dir = tempfile::tempdir().unwrap();
    let tested = run(&["rules", "test", &file(&dir, "a.toml", with("quiet = \"1h\""))]);
    assert!(tested.code == 1 && tested.out.contains("cannot be given quiet"), "{}", tested.out);
}

#[test]
fn a_line_is_matched_however_many_lines_of_its_shape_came_before() {
    let rules =
        documented_rule().replace("licence from (?P<server>[\\w.:-]+) expired", r"(?P<server>\w+): status 503\d+");
    let lines = |status: u32, count: u32| (0..count).map(move |n| format!("lic: status {status}{:06}\n", n * 7));
    let dir = tempfile::tempdir().unwrap();
    file(&dir, "site.toml", rules);
    let log: String = lines(200, 1100).chain(lines(503, 900)).collect();
    let report = finish(command(&["explain", "--json", "--rules-dir", path(dir.path())]), log.as_bytes()).report();
    assert_eq!(report.first()["count"], 900);
}

#[test]
fn all_of_a_files_errors_come_at_once_whatever_the_case_of_its_name() {
    let rule = documented_rule();
    let entry = |id: &str| rule.replace("version = 2", "").replace("site.licence-expired", id);
    let entries = [
        entry("site.a").replace("fatal = true", "fatl = true"),
        entry("site.b").replace("(?P<server>", "((?P<server>"),
        entry("site.c").replace("severity = \"critical\"", ""),
        entry("site.d").replace("fatal = true", "stage = \"kubelett\""),
        entry("site.e").replace("\nexamples = [", "\nexamples = [\"no such line\", "),
    ];
    let dir = tempfile::tempdir().unwrap();
    file(&dir, "SITE.TOML", format!("version = 2\n{}", entries.concat()));
    let output = run(&["rules", "test", path(dir.path())]);
    for expected in ["`fatl`", "pattern", "site.c needs severity", "the stage of site.d", "no such line"] {
        assert!(output.code == 1 && output.out.contains(expected), "{expected} is not in {}", output.out);
    }
}

#[test]
fn an_id_that_no_rule_has_is_pointed_out() {
    let output = finish(command(&["explain", "--ignore=cri.not-servd", "--ignore=etcd"]), NO_CRI.as_bytes());
    assert_eq!((output.code, output.err.lines().count()), (1, 1), "{}", output.err);
    assert!(output.err.contains("no rule has the id cri.not-servd"), "{}", output.err);
}
