//! The replies of `render.rs`, in words that OpenAPI 3.0 and 3.1 share.

use serde_json::{Value, json};

use crate::ErrorFormat;

pub(crate) fn response(format: ErrorFormat) -> Value {
    let text = |about: &str, example: &str| json!({ "type": "string", "description": about, "example": example });
    let status = json!({ "type": "integer", "description": "The HTTP status.", "example": 404 });
    let (reason, message) = (text("The status in words.", "Not Found"), text("What went wrong.", "No such user"));
    let (media_type, mut fields) = match format {
        ErrorFormat::Envelope => {
            ("application/json", json!({ "error": reason, "message": message, "status": status, "statusCode": status }))
        }
        ErrorFormat::Problem => (
            "application/problem+json",
            json!({ "type": text("The kind of problem.", "about:blank"), "title": reason, "status": status, "detail": message }),
        ),
    };
    let required: Vec<_> = fields.as_object().into_iter().flat_map(|fields| fields.keys().cloned()).collect();
    fields["data"] = json!({ "description": "Details, if there are any." });
    fields["code"] = text("A name for the error that programs can test.", "no_user");
    fields["requestId"] = text("The request's id, as in the logs.", "3f2b8c1e-7a4d-4e6b-9c05-1d8e2f6a7b90");
    let schema = json!({ "type": "object", "required": required, "properties": fields });
    json!({ "description": "An error", "content": { media_type: { "schema": schema } } })
}
