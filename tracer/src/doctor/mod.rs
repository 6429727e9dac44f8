//! `funclat doctor`: what works here, learned by trying it on funclat's own process, and the fix for what doesn't.

mod host;
mod report;
mod trials;

pub use report::report;
use serde::Serialize;

#[derive(Serialize)]
pub struct Finding {
    pub name: &'static str,
    pub status: Status,
    pub detail: String,
    pub fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// A feature is missing, but tracing works.
    Limited,
    /// Nothing can be traced until this is fixed.
    Failed,
    Untested,
}

impl Finding {
    fn new(name: &'static str, status: Status, detail: impl Into<String>) -> Self {
        Self { name, status, detail: detail.into(), fix: None }
    }

    fn ok(name: &'static str, detail: impl Into<String>) -> Self {
        Self::new(name, Status::Ok, detail)
    }

    fn limited(name: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..Self::new(name, Status::Limited, detail) }
    }

    fn failed(name: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..Self::new(name, Status::Failed, detail) }
    }
}

pub fn examine() -> Vec<Finding> {
    let rights = host::rights();
    let may_try = rights.status == Status::Ok;
    let mut findings = vec![host::kernel(may_try), rights, host::lockdown()];
    findings.extend(trials::run(may_try));
    findings.extend([host::return_probes(), host::other_users(), host::deleted_files(), host::kernel_names()]);
    findings.extend([host::processes(), host::cgroups(), host::debug_servers()]);
    findings
}
