//! Joins users' rule files to the built-in ones. A bad file costs only its own rules.

use super::{
    breaks::vital_named,
    compiled::{Catalogue, ERROR_FIELD},
    fault::Fault,
    format::{self, RuleFile, VERSION},
    names::unknown_names,
    needs,
    parse::{line_at, parse},
    pattern::Pattern,
    rule::{Case, CaseTest, FieldExample, Link, Place, Rule, Tests},
};
use crate::model::{Check, Counts, FindingId, report::Outcome};

/// The name and text of every file in `agent/core/rules/`.
const BUILT_IN: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/rules.rs"));

pub struct UserFile {
    pub name: String,
    pub text: String,
}

/// What came of adding one file. Each message begins with the file's name and the line.
#[derive(Default)]
struct Loaded {
    version: u32,
    errors: Vec<String>,
    /// Unknown names and misplaced keys. A file of version 1 is used in spite of these.
    mistakes: Vec<String>,
    /// Valid keys that cannot do what their writer meant. Any file is used in spite of these.
    warnings: Vec<String>,
    /// Those that `served-by` and `depends-on` name.
    ids_in_tables: Vec<FindingId>,
}

impl Loaded {
    fn is_refused(&self) -> bool {
        !self.errors.is_empty() || (self.version == VERSION && !self.mistakes.is_empty())
    }

    fn checks(&self, file: &str) -> Vec<Check> {
        let problems = self.errors.iter().chain(&self.mistakes).chain(&self.warnings);
        let mut checks: Vec<_> = problems.map(|problem| Check::new("rules", file, Outcome::Error, problem)).collect();
        checks.extend((!self.is_refused()).then(|| Check::new("rules", file, Outcome::Ok, "loaded")));
        checks
    }
}

impl Catalogue {
    /// The built-in rules, and those of `files` that are valid. `checks` says which were.
    pub fn load(mut files: Vec<UserFile>) -> Self {
        let mut refusals = Vec::new();
        loop {
            let (mut catalogue, loaded) = Self::join(&files);
            // One file's error can cause another's, so they are taken out one at a time.
            let with_errors = loaded.iter().position(|file| !file.errors.is_empty());
            let Some(refused) = with_errors.or_else(|| loaded.iter().position(Loaded::is_refused)) else {
                catalogue.checks.splice(..0, refusals);
                return catalogue;
            };
            refusals.extend(loaded[refused].checks(&files.remove(refused).name));
        }
    }

    /// For `rules test`: it keeps the valid parts of a bad file, so that their examples run too.
    pub fn draft(files: &[UserFile]) -> Self {
        Self::join(files).0
    }

    fn join(files: &[UserFile]) -> (Self, Vec<Loaded>) {
        let mut catalogue = Self::default();
        for (name, text) in BUILT_IN {
            let Loaded { errors, warnings, .. } = Loader::add(&mut catalogue, name, text, None);
            let problems = [errors, warnings].concat();
            assert!(problems.is_empty(), "a built-in rule is not valid: {}", problems.join("\n"));
        }
        let mut loaded = Vec::new();
        for (user_file, UserFile { name, text }) in files.iter().enumerate() {
            loaded.push(Loader::add(&mut catalogue, name, text, Some(user_file)));
        }

        // A file may use a name from a later one, so names are checked last. A test checks the built-in ones.
        for (user_file, loaded) in loaded.iter_mut().enumerate() {
            loaded.mistakes.extend(unknown_names(&catalogue, Some(user_file)));
            let name = &files[user_file].name;
            for id in loaded.ids_in_tables.iter().filter(|id| catalogue.within(id).next().is_none()) {
                loaded.mistakes.push(format!("{name}:1: a table names {id}, which is unknown"));
            }
            catalogue.checks.extend(loaded.checks(name));
        }
        catalogue.patterns.seal();
        catalogue.triggers.resize(catalogue.patterns.all.len(), Vec::new());
        (catalogue, loaded)
    }
}

/// Adds one file to a catalogue.
struct Loader<'a> {
    catalogue: &'a mut Catalogue,
    loaded: Loaded,
}

impl<'a> Loader<'a> {
    fn add(catalogue: &'a mut Catalogue, name: &str, text: &str, user_file: Option<usize>) -> Loaded {
        let (file, errors) = parse(name, text);
        let mut loader = Self { catalogue, loaded: Loaded { errors, ..Loaded::default() } };
        if let Some(file) = file {
            loader.loaded.version = file.version;
            loader.add_file(file, |offset| Place {
                user_file,
                shown: format!("{name}:{}", line_at(text, offset)).into(),
            });
        }
        loader.loaded
    }

    /// Notes the error, if `add` gives one.
    fn attempt<T>(&mut self, place: &Place, add: impl FnOnce(&mut Self) -> Result<T, String>) -> Option<T> {
        add(self).map_err(|error| self.loaded.errors.push(format!("{}: {error}", place.shown))).ok()
    }

    fn add_file(&mut self, file: RuleFile, place_of: impl Fn(usize) -> Place) {
        let top = place_of(0);
        for (set, members) in file.sets {
            self.attempt(&top, |loader| loader.catalogue.sets.add(set, members));
        }
        for (component, vital) in file.vital_of {
            let vital = self.attempt(&top, |_| vital_named(&vital));
            self.catalogue.vital_of.extend(vital.map(|vital| (component, vital)));
        }
        self.loaded.ids_in_tables.extend(file.served_by.keys().chain(file.depends_on.keys()).cloned());
        for (id, vital) in file.served_by {
            let vital = self.attempt(&top, |_| vital_named(&vital));
            self.catalogue.served_by.extend(vital.map(|vital| (id, vital)));
        }
        self.catalogue.depends_on.extend(file.depends_on);
        for platform in file.platform {
            self.attempt(&place_of(platform.span().start), |loader| {
                loader.catalogue.platforms.add(platform.into_inner())
            });
        }
        for field in file.field {
            let place = place_of(field.span().start);
            self.attempt(&place, |loader| loader.add_field(field.into_inner(), &place));
        }
        let mut rules = Vec::new();
        for fault in file.fault {
            let place = place_of(fault.span().start);
            let mut fault = fault.into_inner();
            let matches = std::mem::take(&mut fault.matches);
            match self.attempt(&place, |loader| loader.add_fault(fault, &place)) {
                Some(index) => rules.extend(matches.into_iter().map(|rule| (Some(index), rule))),
                None => {
                    matches.iter().for_each(|rule| self.verify_patterns(rule.get_ref(), &place_of(rule.span().start)))
                }
            }
        }
        rules.extend(file.signal.into_iter().map(|rule| (None, rule)));
        for (fault, rule) in rules {
            let place = place_of(rule.span().start);
            self.attempt(&place, |loader| loader.add_rule(fault, rule.into_inner(), &place));
        }
    }

    /// For a rule that cannot be added, since its fault is not valid.
    fn verify_patterns(&mut self, rule: &format::Rule, place: &Place) {
        for source in &rule.patterns {
            self.attempt(place, |loader| needs::parse(&loader.catalogue.sets.expand(source)?));
        }
    }

    fn add_field(&mut self, field: format::Field, place: &Place) -> Result<(), String> {
        let Catalogue { fields, field_examples, patterns, sets, .. } = self.catalogue;
        if fields.contains_key(&field.name) {
            return Err(format!("the field {} is already defined", field.name));
        }
        let mut cases = Vec::new();
        for case in field.cases {
            let pattern = sets.expand(&case.pattern)?;
            let test = match case.from {
                None => CaseTest::Line(patterns.add(&pattern)?),
                // Looking only backwards rules out a cycle.
                Some(from) if fields.contains_key(&from) || from == "source" => {
                    needs::parse(&pattern)?;
                    CaseTest::Value(from, Pattern::new(pattern))
                }
                Some(from) => return Err(format!("{from} is not a field defined above this one")),
            };
            cases.push(Case { test, value: case.value.unwrap_or_else(|| "$1".to_owned()) });
        }
        for (line, expected) in field.examples {
            field_examples.push(FieldExample { place: place.clone(), field: field.name.clone(), line, expected });
        }
        fields.insert(field.name, cases);
        Ok(())
    }

    fn add_fault(&mut self, mut written: format::Fault, place: &Place) -> Result<usize, String> {
        let catalogue = &mut *self.catalogue;
        for link in std::mem::take(&mut written.causes) {
            let cause = Tests::new(&link.cause, &catalogue.sets, place)?;
            let effect = Tests::new(&link.effect, &catalogue.sets, place)?;
            catalogue.links.push(Link { from: written.id.clone(), cause, effect, written: link, place: place.clone() });
        }
        if let Some(known) = catalogue.index_of(&written.id) {
            self.extend_fault(known, written, place)?;
            return Ok(known);
        }

        if self.loaded.version == 1 {
            written.values.extend(written.defaults.iter().map(|(name, _)| name.to_string()));
        }
        let parent = written.id.parent().and_then(|parent| catalogue.index_of(&parent));
        let parent = parent.map(|parent| &catalogue.faults[parent]);
        if let Some(parent) = parent.filter(|parent| written.key.as_ref().is_some_and(|key| *key != parent.key)) {
            let warning = format!("key has no effect on {}, which has the key of {}", written.id, parent.id);
            self.loaded.warnings.push(format!("{}: {warning}", place.shown));
        }
        let fault = Fault::new(written, parent, place.clone(), &catalogue.sets)?;
        if place.user_file.is_some() {
            fault.verify_wording()?;
        }
        if let Some(unknown) = fault.fields.iter().find(|name| !catalogue.fields.contains_key(*name)) {
            return Err(format!("{unknown} is not a field"));
        }
        catalogue.by_id.insert(fault.id.clone(), catalogue.faults.len());
        catalogue.faults.push(fault);
        Ok(catalogue.faults.len() - 1)
    }

    /// A fault that is already known gains matches, causes and values, and may be given another severity.
    fn extend_fault(&mut self, known: usize, written: format::Fault, place: &Place) -> Result<(), String> {
        let keys = written.defining_keys();
        let complaint = format!("{} is already defined, so it cannot be given {}", written.id, keys.join(" or "));
        if written.title.is_some()
            || written.summary.is_some()
            || written.explanation.is_some()
            || written.fix.is_some()
        {
            return Err(complaint);
        }
        if !keys.is_empty() {
            self.loaded.mistakes.push(format!("{}: {complaint}", place.shown));
        }
        self.catalogue.faults[known].values.extend(written.values);
        if let Some(severity) = written.severity {
            for fault in self.catalogue.faults.iter_mut().filter(|fault| fault.id.is_within(&written.id)) {
                fault.severity = severity;
                fault.users_severity = Some(severity);
            }
        }
        Ok(())
    }

    fn add_rule(&mut self, fault: Option<usize>, written: format::Rule, place: &Place) -> Result<(), String> {
        let catalogue = &mut *self.catalogue;
        let is_signal = !written.works.is_empty()
            || !written.clears.is_empty()
            || written.event.is_some()
            || written.level.is_some()
            || !written.context.is_empty();
        let is_match = written.counts.is_some() || written.severity.is_some();
        if (fault.is_some() && is_signal) || (fault.is_none() && is_match) {
            return Err(
                "works, clears, event, level and context belong to a signal; counts and severity to a match".into()
            );
        }
        let mut patterns = Vec::new();
        for source in &written.patterns {
            patterns.push(catalogue.patterns.add(&catalogue.sets.expand(source)?)?);
        }
        let of_errors = patterns_of_errors(catalogue, &written.error)?;
        let triggers = if patterns.is_empty() { &of_errors } else { &patterns };
        if triggers.is_empty() {
            return Err("a rule needs patterns or an error".into());
        }
        let (when, unless) =
            (Tests::new(&written.when, &catalogue.sets, place)?, Tests::new(&written.unless, &catalogue.sets, place)?);
        let works = written.works.iter().map(|name| vital_named(name)).collect::<Result<_, _>>()?;
        catalogue.triggers.resize(catalogue.patterns.all.len(), Vec::new());
        for pattern in triggers {
            catalogue.triggers[*pattern].push(catalogue.rules.len());
        }

        if let Some(fault) = fault.filter(|_| self.loaded.version == 1) {
            let captured = patterns.iter().flat_map(|pattern| catalogue.patterns.all[*pattern].capture_names());
            let given = captured.chain(written.set.iter().map(|(name, _)| name.as_str()));
            catalogue.faults[fault].values.extend(given.map(str::to_owned));
        }
        let counts = written.counts.as_ref().map_or(Counts::AT_ONCE, Counts::from);
        if let Some(fault) = fault.map(|index| &catalogue.faults[index])
            && fault.stage.is_none()
            && matches!(counts, Counts::When { expected: true, .. })
        {
            let warning = format!("this match never counts: it waits for a stage, and {} has no stage", fault.id);
            self.loaded.warnings.push(format!("{}: {warning}", place.shown));
        }
        catalogue.rules.push(Rule { fault, patterns, when, unless, counts, works, written, place: place.clone() });
        Ok(())
    }
}

/// The patterns by which the field `error` gets one of these values.
fn patterns_of_errors(catalogue: &Catalogue, classes: &[String]) -> Result<Vec<usize>, String> {
    let mut patterns = Vec::new();
    for class in classes {
        let before = patterns.len();
        for case in catalogue.fields.get(ERROR_FIELD).into_iter().flatten().filter(|case| case.value == *class) {
            if let CaseTest::Line(pattern) = case.test {
                patterns.push(pattern);
            }
        }
        if patterns.len() == before {
            return Err(format!("{class} is not a value of the field {ERROR_FIELD}"));
        }
    }
    Ok(patterns)
}
