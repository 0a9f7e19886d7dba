use redis::{RedisResult, Value, from_redis_value};

/// An entry's id, and its fields and values in turn. It has none if it was deleted while it was pending.
pub type StreamEntry = (String, Option<Vec<Vec<u8>>>);

/// The entries in the reply to an `XREADGROUP` of one stream, in either version of the protocol.
pub fn stream_entries(reply: Value) -> RedisResult<Vec<StreamEntry>> {
    let entries = match reply {
        Value::Map(streams) => streams.into_iter().next().map(|(_, entries)| entries),
        Value::Array(mut streams) => streams.pop().and_then(|stream| stream.into_sequence().ok()?.pop()),
        _ => None,
    };
    let entries = entries.and_then(|entries| entries.into_sequence().ok()).unwrap_or_default();
    Ok(entries.into_iter().map(from_redis_value).collect::<Result<_, _>>()?)
}
