-- ARGV: the header below, then for each lease its id, its lane, a delay, and the values of its dead letter, with an empty
-- reason if it is only to rest. For each it returns 0 if done, 1 if it is not ours, or 2 if the dead letters have no room.
local queue, instance, keep, most_dead = unpack(ARGV, 1, 4)
local stream, results = base .. queue, {}
for at = 5, #ARGV, 8 do
  local id, lane, delay, transaction, topic, json, attempts, reason = unpack(ARGV, at, at + 7)
  local result = 0
  if not redis.pcall('XPENDING', stream, GROUP, id, id, 1, instance)[1] then
    result = 1
  elseif reason == '' or call('XLEN', base .. 'dead') >= tonumber(most_dead) then
    result = reason == '' and 0 or 2
    rest(stream, lane, id, now() + delay, attempts)
  else
    local key = base .. 'tx:' .. transaction
    call('XADD', base .. 'dead', '*', 't', transaction, 'n', topic, 'e', json, 'q', queue, 'a', attempts, 'r', reason)
    reword(key, call('GET', key), '?' .. queue .. ' ', '!' .. queue .. ' ', keep)
    if queue == 'intake' then count_in_intake(topic, -1) end
    call('XACK', stream, GROUP, id)
    call('XDEL', stream, id)
  end
  table.insert(results, result)
end
return results
