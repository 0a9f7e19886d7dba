-- The start of every script. KEYS[1] is the registry; the other keys share its start, and so its Cluster slot.
local call, registry = redis.call, KEYS[1]
local base = registry:sub(1, -#'registry' - 1)
local GROUP, RESTING = 'main', 'resting'

local function now()
  local clock = call('TIME')
  return clock[1] * 1000 + math.floor(clock[2] / 1000)
end

local function is_at(version)
  return (call('HGET', registry, 'version') or '') == version
end

local function push(stream, transaction, topic, json)
  call('XADD', stream, '*', 't', transaction, 'n', topic, 'e', json)
end

local function count_in_intake(topic, change)
  if call('HINCRBY', base .. 'waiting', topic, change) <= 0 then call('HDEL', base .. 'waiting', topic) end
end

-- Replaces a word of a transaction, which expires once nothing in it waits.
local function reword(key, words, old, new, keep)
  words = words or ''
  local first, last = words:find(old, 1, true)
  words = first and words:sub(1, first - 1) .. new .. words:sub(last + 1) or words .. new
  if words:find('?', 1, true) then call('SET', key, words) else call('SET', key, words, 'PX', keep) end
  return words
end

-- Copies an entry that has the fields t, n and e to another queue, or with none notes that it is discarded.
local function carry(fields, old, to, keep)
  local key = base .. 'tx:' .. fields[2]
  if to ~= '' then push(base .. to, fields[2], fields[4], fields[6]) end
  if to == 'intake' then count_in_intake(fields[4], 1) end
  reword(key, call('GET', key), old, to ~= '' and '?' .. to .. ' ' or '-' .. old:sub(2), keep)
end

-- The entry stays pending, so that it keeps its count of deliveries.
local function rest(stream, lane, id, due, attempts)
  call('ZADD', stream .. ':' .. lane, string.format('%d', due), id)
  call('XCLAIM', stream, GROUP, RESTING, 0, id, 'RETRYCOUNT', attempts, 'JUSTID')
end
