-- ARGV: the header below, and the ids that the instance holds.
local queue, instance, first_lone_attempt = unpack(ARGV, 1, 3)
local stream, time, is_held = base .. queue, now(), {}
for at = 4, #ARGV do is_held[ARGV[at]] = true end

for _, consumer in ipairs(redis.pcall('XINFO', 'CONSUMERS', stream, GROUP)) do
  local name, pending = consumer[2], consumer[4]
  local is_gone = name ~= RESTING and name ~= instance and call('HEXISTS', base .. 'instances', name) == 0
  if pending > 0 and (is_gone or name == instance) then
    for _, entry in ipairs(call('XPENDING', stream, GROUP, '-', '+', pending, name)) do
      local id, attempts = entry[1], entry[4]
      if is_gone then
        rest(stream, attempts + 1 >= tonumber(first_lone_attempt) and 'suspects' or 'retries', id, time, attempts)
      elseif not is_held[id] then
        rest(stream, 'retries', id, time, attempts - 1)
      end
    end
  end
  -- Only now, since this would discard what it still held.
  if is_gone then call('XGROUP', 'DELCONSUMER', stream, GROUP, name) end
end
