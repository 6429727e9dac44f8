//! The options that read values of each call.

use tracer_common::values::MOST_TEXT_BYTES;

use super::find::MEASURE;
use crate::internal::plan::MAX_STRING;
use crate::internal::recording::Expressions;

#[derive(clap::Args)]
pub struct ValueArgs {
    /// Print this value with each listed call: a parameter, req->id, str(arg0), a global, or args for all parameters
    #[arg(long, value_name = "EXPR", help_heading = MEASURE)]
    show: Vec<String>,
    /// One histogram for each value, or each pid, thread, caller, title or container; given twice, for each pair
    #[arg(long, value_name = "EXPR", help_heading = MEASURE)]
    by: Vec<String>,
    /// Count only such calls: 'size > 4096', 'str(arg0) ~ "select"'
    #[arg(long = "where", value_name = "CONDITION", help_heading = MEASURE)]
    conditions: Vec<String>,
    /// Bytes of each text that are read
    #[arg(long, default_value_t = MAX_STRING, value_name = "N", help_heading = MEASURE)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=i64::from(MOST_TEXT_BYTES)))]
    pub max_string: u16,
}

impl ValueArgs {
    pub fn expressions(&self) -> Expressions {
        let (show, by, filter) = (self.show.clone(), self.by.clone(), self.conditions.clone());
        Expressions { show, by, filter, reads_text: false }
    }
}
