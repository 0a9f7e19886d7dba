-- ARGV: the queue, how long to keep what is finished, the leases' ids, and then their transactions' keys.
-- A handler's success stands whoever holds the entry now. For each lease it returns 1 if that was noted before, or 0.
local queue, keep, count = ARGV[1], ARGV[2], (#ARGV - 2) / 2
local old, new, results, latest = '?' .. queue .. ' ', '+' .. queue .. ' ', {}, {}
for index, stored in ipairs(call('MGET', unpack(ARGV, 3 + count))) do
  local key = ARGV[2 + count + index]
  -- An inbox may hold two copies of one event, after a replay.
  local words = latest[key] or stored or old
  results[index] = 0
  if words == old then
    latest[key] = new
    call('SET', key, new, 'PX', keep)
  elseif words:find(old, 1, true) then
    latest[key] = reword(key, words, old, new, keep)
  else
    results[index] = 1
  end
end
call('XACK', base .. queue, GROUP, unpack(ARGV, 3, 2 + count))
call('XDEL', base .. queue, unpack(ARGV, 3, 2 + count))
return results
