-- A wrk script that sends one kind of request for a range of targets, in round-robin order.
-- Arguments: the request kind, the first target's number, the target count, the first target's
-- action id, and the delay between requests on a connection in ms. The output is that of poll.lua.

dofile("benches/poll.lua")

local FEEDBACK = '{"status": {"execution": "%s", "result": {"finished": "%s"}, "details": ["%s"]}}'
local KINDS = {
  poll = {"GET", ""},
  progress = {"POST", "/deploymentBase/%d/feedback", FEEDBACK:format("proceeding", "none", "Working.")},
  failure = {"POST", "/deploymentBase/%d/feedback", FEEDBACK:format("closed", "failure", "HTTP error code 503")},
  attributes = {"PUT", "/configData", '{"data": {"board": "board-%d", "region": "north", "revision": "2"}}'},
}
local kind, first_target, target_count, first_action_id, delay_ms
local request_count = 0

function init(args)
  kind = KINDS[args[1]]
  first_target, target_count = tonumber(args[2]), tonumber(args[3])
  first_action_id, delay_ms = tonumber(args[4]), tonumber(args[5])
  if delay_ms == 0 then delay = nil end
end

function delay() return delay_ms end

function request()
  local index = request_count % target_count
  local number, method, path, body = first_target + index, unpack(kind)
  request_count = request_count + 1
  return wrk.format(method, ("/DEFAULT/controller/v1/sim-%06d" .. path):format(number, first_action_id + index), {
    ["Authorization"] = "TargetToken benchmark-token-of-target-" .. number,
    ["Content-Type"] = "application/json",
  }, body and body:format(number % 1000))
end
