//! Response extensions by which an inner layer tells the outer ones what it did.

use std::borrow::Cow;

/// Send this response as it is. The error envelope leaves it alone.
#[derive(Clone, Copy, Debug)]
pub struct Final;

/// The machine-readable code of the error that this response reports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ErrorCode(pub Cow<'static, str>);

/// The named layer did its job for this request: CORS answered a preflight, the gate held it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hit(pub &'static str);

/// This response is an upstream's. It is [`Final`] too, and gets no ETag or 304 of ours.
#[derive(Clone, Copy, Debug)]
pub struct Relayed;
