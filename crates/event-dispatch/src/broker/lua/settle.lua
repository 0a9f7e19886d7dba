-- ARGV: the header below, and then each lease's id, transaction and fate, followed by what that fate needs.
-- For each lease it returns 0 if done, 1 if it is not ours, or 2 if the dead letters have no room.
local queue, instance, version, first, last, keep, most_dead = unpack(ARGV, 1, 7)
if version ~= '*' and not is_at(version) then return false end
local stream, old, handled = base .. queue, '?' .. queue .. ' ', '+' .. queue .. ' '
local LENGTHS = { handled = 3, retry = 4, routed = 6, dead = 9 }

-- Anyone can acknowledge, so look at who holds what. With no group, nobody holds anything.
local is_ours = {}
for _, entry in ipairs(redis.pcall('XPENDING', stream, GROUP, first, last, 1000000, instance)) do is_ours[entry[1]] = true end

local starts, keys, at = {}, {}, 8
while at <= #ARGV do
  starts[#starts + 1] = at
  keys[#keys + 1] = base .. 'tx:' .. ARGV[at + 1]
  at = at + LENGTHS[ARGV[at + 2]]
end

local results, ended, left_intake, routes, latest = {}, {}, {}, {}, {}
for index, words in ipairs(call('MGET', unpack(keys))) do
  local at, key = starts[index], keys[index]
  local id, transaction, fate = ARGV[at], ARGV[at + 1], ARGV[at + 2]
  local result, new = 0, nil
  if not is_ours[id] then
    result = 1
  elseif fate == 'handled' then
    new = handled
  elseif fate == 'retry' then
    rest(stream, 'retries', id, now() + ARGV[at + 3])
  elseif fate == 'routed' then
    new = ARGV[at + 5]
    if not routes[new] then
      routes[new] = {}
      for target in new:gmatch('%?(%S+)') do
        table.insert(routes[new], target)
        if target:find('^parked:') then call('HSET', registry, 'queue:' .. target, 'parked') end
      end
    end
    for _, target in ipairs(routes[new]) do push(target, transaction, ARGV[at + 3], ARGV[at + 4]) end
  else
    local topic, json, reason, attempts, lane, delay = unpack(ARGV, at + 3, at + 8)
    if call('XLEN', base .. 'dead') < tonumber(most_dead) then
      call('XADD', base .. 'dead', '*', 't', transaction, 'n', topic, 'e', json, 'q', queue, 'a', attempts, 'r', reason)
      new = '!' .. queue .. ' '
    else
      result = 2
      rest(stream, lane, id, now() + delay)
    end
  end
  if new then
    -- An inbox may hold two copies of one event, from two instances that are gone.
    latest[key] = reword(key, latest[key] or words, old, new, keep)
    ended[#ended + 1] = id
    if queue == 'intake' then left_intake[ARGV[at + 3]] = (left_intake[ARGV[at + 3]] or 0) + 1 end
  end
  results[index] = result
end

if #ended > 0 then
  call('XACK', stream, GROUP, unpack(ended))
  call('XDEL', stream, unpack(ended))
end
for topic, count in pairs(left_intake) do count_in_intake(topic, -count) end
return results
