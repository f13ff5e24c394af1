//! The pure decision about one version of one package.

mod osv;
mod pattern;
mod range;

use std::path::PathBuf;
use std::sync::OnceLock;

use ic_base::Problem;
use ic_base::text::printable;
use jiff::{SignedDuration, Timestamp};

use self::osv::{Advisories, Advisory};
pub use self::pattern::RulesError;
use self::pattern::{Pattern, Patterns};
use self::range::RangeReading;
use crate::{Ecosystem, Rule};

const DEFAULT_QUARANTINE_DAYS: u32 = 2;

/// The values of `packageInstall`. A pattern is `[ECOSYSTEM:]GLOB[@RANGE]`.
#[derive(Clone, Debug)]
pub struct RuleSettings {
    /// `deniedPackages`.
    pub denied: Vec<String>,
    /// `allowedPackages`: exempt from the quarantine.
    pub allowed: Vec<String>,
    pub quarantine_days: u32,
    /// Refuses whatever `allowed` does not match.
    pub allowlist_only: bool,
    /// Holds OSV advisories as JSON files, at any depth.
    pub osv_folder: Option<PathBuf>,
}

impl Default for RuleSettings {
    fn default() -> Self {
        let quarantine_days = DEFAULT_QUARANTINE_DAYS;
        Self { denied: vec![], allowed: vec![], quarantine_days, allowlist_only: false, osv_folder: None }
    }
}

pub struct Rules {
    denied: Patterns,
    allowed: Patterns,
    quarantine_days: u32,
    allowlist_only: bool,
    osv_folder: Option<PathBuf>,
    advisories: OnceLock<Result<Advisories, Problem>>,
}

impl Rules {
    /// Reads no advisory yet: a full set takes seconds, so the first install pays for it.
    pub fn new(settings: RuleSettings) -> Result<Self, RulesError> {
        let RuleSettings { denied, allowed, quarantine_days, allowlist_only, osv_folder } = settings;
        if let Some(folder) = osv_folder.as_ref().filter(|folder| !folder.is_dir()) {
            return Err(RulesError::OsvFolder(folder.clone()));
        }
        let advisories =
            if osv_folder.is_some() { OnceLock::new() } else { Ok(Advisories::default()).into() };
        let denied = Patterns::parse("deniedPackages", &denied)?;
        let allowed = Patterns::parse("allowedPackages", &allowed)?;
        Ok(Self { denied, allowed, quarantine_days, allowlist_only, osv_folder, advisories })
    }

    /// Reads the advisories if nothing has yet, and counts the packages that they call malicious. This blocks.
    ///
    /// While it fails, every install is refused with the same cause.
    pub fn load_advisories(&self) -> Result<usize, Problem> {
        self.advisories().map(Advisories::len)
    }

    pub(crate) fn is_loaded(&self) -> bool {
        self.advisories.get().is_some()
    }

    fn advisories(&self) -> Result<&Advisories, Problem> {
        let load = || self.osv_folder.as_deref().map_or_else(|| Ok(Advisories::default()), Advisories::load);
        self.advisories.get_or_init(load).as_ref().map_err(Problem::clone)
    }

    /// The rules that concern one package, at one moment.
    pub(crate) fn about(
        &self,
        ecosystem: Ecosystem,
        name: &str,
        now: Timestamp,
    ) -> Result<PackageRules<'_>, Problem> {
        Ok(PackageRules {
            rules: self,
            ecosystem,
            name: name.into(),
            now,
            denied: self.denied.naming(ecosystem, name),
            allowed: self.allowed.naming(ecosystem, name),
            advisories: self.advisories()?.about(ecosystem, name),
        })
    }
}

pub(crate) struct PackageRules<'a> {
    rules: &'a Rules,
    ecosystem: Ecosystem,
    name: String,
    now: Timestamp,
    denied: Vec<&'a Pattern>,
    allowed: Vec<&'a Pattern>,
    advisories: &'a [Advisory],
}

/// Why a version is kept from the client.
#[derive(Clone, Debug)]
pub(crate) struct Hold {
    pub(crate) rule: Rule,
    pub(crate) reason: String,
    pub(crate) until: Option<Timestamp>,
}

impl Hold {
    pub(crate) fn new(rule: Rule, reason: String) -> Self {
        Self { rule, reason, until: None }
    }

    /// An approval never overrides a deny.
    pub(crate) fn can_be_approved(&self) -> bool {
        matches!(self.rule, Rule::Quarantine | Rule::Undated | Rule::NotListed)
    }
}

impl PackageRules<'_> {
    /// A hold on every version, which needs no metadata to decide.
    pub(crate) fn whole_package(&self) -> Option<Hold> {
        if let Some(pattern) = self.denied.iter().find(|pattern| pattern.range.is_none()) {
            return Some(denied(&self.name, pattern));
        }
        if let Some(advisory) = self.advisories.iter().find(|advisory| advisory.covers_all()) {
            return Some(malicious(&self.name, advisory));
        }
        (self.rules.allowlist_only && self.allowed.is_empty()).then(|| self.not_listed(&self.name))
    }

    /// Whether any verdict could depend on a date.
    pub(crate) fn needs_dates(&self) -> bool {
        self.rules.quarantine_days > 0
            && !self.rules.allowlist_only
            && self.ecosystem != Ecosystem::Apt
            && self.allowed.iter().all(|pattern| pattern.range.is_some())
    }

    /// The first rule that applies decides. `Ok` holds the rule that lets it pass.
    pub(crate) fn version(&self, version: &str, published: Option<Timestamp>) -> Result<Rule, Hold> {
        let subject = || format!("{}@{}", self.name, printable(version));
        let covers = |pattern: &Pattern, reading| {
            pattern.range.as_ref().is_none_or(|range| range.covers(self.ecosystem, version, reading))
        };
        if let Some(pattern) = self.denied.iter().find(|pattern| covers(pattern, RangeReading::Wide)) {
            return Err(denied(&subject(), pattern));
        }
        if let Some(advisory) = self.advisories.iter().find(|it| it.covers(self.ecosystem, version)) {
            return Err(malicious(&subject(), advisory));
        }
        if self.allowed.iter().any(|pattern| covers(pattern, RangeReading::Narrow)) {
            return Ok(Rule::Exempt);
        }
        if self.rules.allowlist_only {
            return Err(self.not_listed(&subject()));
        }
        if !self.needs_dates() {
            return Ok(Rule::Passed);
        }
        let days = self.rules.quarantine_days;
        let Some(published) = published else {
            let (subject, fix) = (subject(), self.how_to_allow(&subject()));
            let cause = "the registry gives no readable date for it, so its age is unknown";
            return Err(Hold::new(Rule::Undated, format!("{subject} is held: {cause}. {fix}")));
        };
        let until = published.checked_add(SignedDuration::from_hours(24 * i64::from(days)));
        let until = until.unwrap_or(Timestamp::MAX);
        if until <= self.now {
            return Ok(Rule::Passed);
        }
        let (subject, fix) = (subject(), self.how_to_allow(&subject()));
        let reason = format!(
            "{subject} is held until {until:.0}: it was published at {published:.0}, within the {days}-day quarantine. {fix}"
        );
        Err(Hold { rule: Rule::Quarantine, reason, until: Some(until) })
    }

    fn not_listed(&self, subject: &str) -> Hold {
        let fix = self.how_to_allow(if self.ecosystem == Ecosystem::Apt { &self.name } else { subject });
        Hold::new(Rule::NotListed, format!("{subject} is held: only listed packages are allowed. {fix}"))
    }

    fn how_to_allow(&self, subject: &str) -> String {
        format!("To allow it, add '{}:{subject}' to packageInstall.allowedPackages", self.ecosystem)
    }
}

fn denied(subject: &str, pattern: &Pattern) -> Hold {
    let entry = printable(&pattern.text);
    let fix = "To allow it, change that entry";
    Hold::new(
        Rule::Denied,
        format!("{subject} is denied by '{entry}' in packageInstall.deniedPackages. {fix}"),
    )
}

fn malicious(subject: &str, advisory: &Advisory) -> Hold {
    let fix = "If that is a mistake, remove the advisory from the OSV folder";
    Hold::new(
        Rule::Malicious,
        format!("{subject} is denied: advisory {} calls it malicious. {fix}", advisory.id),
    )
}
