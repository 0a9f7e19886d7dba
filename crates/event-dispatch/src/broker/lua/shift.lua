-- Returns how many entries it has moved or discarded.
local from, to, state, keep = unpack(ARGV)
local stream, field = base .. from, 'queue:' .. from
if (call('HGET', registry, field) or '') ~= state then return 0 end

local entries = call('XRANGE', stream, '-', '+', 'COUNT', 32)
for _, entry in ipairs(entries) do
  local key = base .. 'tx:' .. entry[2][2]
  local words = from:find('@', 1, true) and call('GET', key)
  if words and words:find('?' .. to .. ' ', 1, true) then
    reword(key, words, '?' .. from .. ' ', '', keep)
  else
    carry(entry[2], '?' .. from .. ' ', to, keep)
  end
  call('XACK', stream, GROUP, entry[1])
  call('XDEL', stream, entry[1])
end
if #entries == 0 then
  call('DEL', stream, stream .. ':retries', stream .. ':suspects')
  call('HDEL', registry, field)
end
return #entries
