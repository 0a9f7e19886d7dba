-- The twin of window.rs. ARGV: the limit, the window and a slot's length, in microseconds.
-- The key holds the count, then for each slot, oldest first, when it admitted last and how many.
local limit, window, slot = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local COUNT, SLOT, SLOT_BYTES = '>I4', '>dI4', 12
local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]

local stored = redis.call('GET', KEYS[1]) or struct.pack(COUNT, 0)
local used, at = struct.unpack(COUNT, stored)
while at < #stored do
  local last, count, following = struct.unpack(SLOT, stored, at)
  if last + window > now then break end
  used, at = used - count, following
end
local slots = stored:sub(at)

local admitted = used < limit
if admitted then
  local time, count = now, 1
  if #slots > 0 then
    local last, so_far = struct.unpack(SLOT, slots, #slots - SLOT_BYTES + 1)
    -- Also when the clock has gone back.
    if math.floor(last / slot) >= math.floor(now / slot) then
      slots, time, count = slots:sub(1, -SLOT_BYTES - 1), math.max(last, now), so_far + 1
    end
  end
  slots, used = slots .. struct.pack(SLOT, time, count), used + 1
  redis.call('SET', KEYS[1], struct.pack(COUNT, used) .. slots, 'PX', string.format('%d', window / 1000 + 2))
end

local left, last, count = used, now, 0
at = 1
repeat
  last, count, at = struct.unpack(SLOT, slots, at)
  left = left - count
until left < limit
return { admitted and 1 or 0, math.max(limit - used, 0), math.min(last + window - now, window) }
