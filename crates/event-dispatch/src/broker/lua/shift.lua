-- Returns how many entries it has moved or discarded.
local from, to, state, keep = unpack(ARGV)
local stream, field = base .. from, 'queue:' .. from
if (call('HGET', registry, field) or '') ~= state then return 0 end

local entries = call('XRANGE', stream, '-', '+', 'COUNT', 32)
for _, entry in ipairs(entries) do
  carry(entry[2], '?' .. from .. ' ', to, keep)
  call('XACK', stream, GROUP, entry[1])
  call('XDEL', stream, entry[1])
end
if #entries == 0 then
  call('DEL', stream, stream .. ':retries', stream .. ':suspects')
  call('HDEL', registry, field)
end
return #entries
