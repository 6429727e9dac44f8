//! `funclat list`.

use anyhow::Result;

use super::find::FindArgs;
use crate::internal::console::{print, warn};
use crate::internal::recording::{ListedFunction, ListedMarker, Listing, Parameter};
use crate::internal::session::{Extensions, Probes};
use crate::internal::symbols::FoundMarker;
use crate::internal::values::{Resolver, Scope};
use crate::internal::{export, text};

#[derive(clap::Args)]
pub struct ListArgs {
    #[command(flatten)]
    find: FindArgs,
    /// The format of standard output
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: ListFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ListFormat {
    Text,
    Json,
}

pub fn run(args: ListArgs) -> Result<()> {
    let extensions =
        Extensions { span: args.find.span.to_query()?, inlined: args.find.inlined, ..Extensions::default() };
    let mut probes = Probes::find_with(&args.find.into_request()?.0, extensions)?;
    probes.add_debug_facts();
    let Probes { plan, notes, pairs, .. } = probes;
    notes.iter().for_each(|note| warn(note));
    let rows = plan.functions.iter().zip(plan.parameters()?);
    let functions = rows.map(|(row, parameters)| ListedFunction {
        function: &row.function,
        kind: row.details.kind,
        parameters,
        instances: row.details.instances,
        inlined_at: &row.instances,
    });
    let markers = pairs.markers.iter().map(listed).collect();
    let listing = Listing { functions: functions.collect(), markers, skipped: &plan.skipped };
    let listing = match args.format {
        ListFormat::Text => text::full_listing(&listing),
        ListFormat::Json => export::full_listing(&listing),
    };
    print(|out| Ok(out.write_all(listing.as_bytes())?))
}

fn listed(FoundMarker { binary, sites, pair }: &FoundMarker) -> ListedMarker {
    let arguments = Resolver::new(binary).parameters(&Scope::Marker { arguments: &sites[0].arguments });
    ListedMarker {
        name: sites[0].full_name(),
        object: binary.name().to_owned(),
        addresses: sites.iter().map(|site| site.address).collect(),
        arguments: arguments.into_iter().map(|it| Parameter { name: it.name, type_name: it.type_name }).collect(),
        has_semaphore: sites.iter().any(|site| site.semaphore.is_some()),
        pair: pair.clone(),
    }
}
