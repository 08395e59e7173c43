# The benchmarks of benches/run that measure fleet-wide operations.
# shellcheck shell=bash

# Number of additional targets that send progress feedback as background load.
BACKGROUND_TARGETS=1000
FLEET_QUERY='name==sim-*'

get_json_value() { call_api "rest/v1/$1" | jq -e "$2"; }
matches_json_filter() { get_json_value "$1" "$2" > /dev/null; }
has_count() { (($(count_matches "$1" "$2") == $3)); }

wait_until() {
  local deadline=$((SECONDS + 120))
  until "$@"; do
    ((SECONDS < deadline)) || exit_with_error "timed out: $*"
    sleep "${PERIOD:-0.05}"
  done
}

# Prints a command's duration. Arguments: a label, then the command. Avoids a subshell, so that the
# command can set variables.
print_duration() {
  measure_seconds "${@:2}" > "$temp_directory/duration"
  print_row "$1" "$(< "$temp_directory/duration") s"
}

# Creates a rollout or an auto-assignment, and sets `source` to its API path.
# Arguments: the collection, the name, the target query, and optional additional JSON fields.
create_source() {
  source=$1/$(post_json "$1" "{\"name\": \"$2\", \"distributionSetId\": $(create_set "$2"), \"startAt\": 0,
    \"targetFilterQuery\": \"$3\", ${4:-\"retry\": {\"maxRetries\": 3\}}}" | extract_id)
}

source_contains() { [[ $(call_api "rest/v1/$source") == *"$1"* ]]; }
get_first_action_id() { get_json_value "targets/$(printf sim-%06d "$1")/actions?limit=1" '.content[0].id'; }

# Starts wrk in the background. Arguments: a name, the connection count, then device.lua's arguments.
start_devices() {
  wrk -t1 "-c$2" -d150s --timeout 30s -s benches/device.lua "$harrier_url" -- "${@:3}" > "$temp_directory/$1" &
  echo $! > "$temp_directory/$1.pid"
}

# Stops the wrk process named $1, and prints its request rate and p99 latency.
stop_devices() {
  local pid rate p99 errors
  pid=$(< "$temp_directory/$1.pid")
  kill -INT "$pid"
  tail --pid "$pid" -s 0.05 -f /dev/null
  read -r rate p99 errors < <(tail -1 "$temp_directory/$1")
  [[ $errors == 0 ]] || exit_with_error "$errors requests for $1 failed"
  echo "$1 $rate/s, p99 $p99 ms"
}

# Sends requests as all targets until a command succeeds.
# Arguments: the request kind, the first target's action id, then the command.
send_requests_until() {
  start_devices "$1" 64 "$1" 1 "$TARGETS" "$2" 0
  PERIOD=0.5 wait_until "${@:3}"
  local statistics
  statistics=$(stop_devices "$1")
  print_row "Every target sends a request" "$statistics"
}

# Runs print_duration with the arguments while the fleet polls and the background targets send feedback.
measure_under_load() {
  local polls feedback
  start_devices polls 32 poll 1 "$TARGETS" 0 30
  start_devices feedback 16 progress $((TARGETS + 1)) "$BACKGROUND_TARGETS" "$background_action_id" 60
  print_duration "$@" > "$temp_directory/row"
  polls=$(stop_devices polls)
  feedback=$(stop_devices feedback)
  echo "$(< "$temp_directory/row"); $polls; $feedback"
}

prepare_fleet() {
  upload_firmware
  create_targets
  jq -nc "$JQ_DEFINITIONS [range($TARGETS + 1; $TARGETS + $BACKGROUND_TARGETS + 1)
    | {controllerId: format_controller_id, name: \"background\", securityToken: \"benchmark-token-of-target-\(.)\"}]" |
    post_json targets @- | jq -c 'map({id: .controllerId})' |
    post_json "distributionsets/$(create_set background)/assignedTargets" @- > /dev/null
  background_action_id=$(get_first_action_id $((TARGETS + 1)))
}

register_fleet() { send_requests_until poll 0 has_count targets updateStatus==unknown 0; }

# Calls create_source with the arguments from $3 on, and waits until $2 of its targets have status $1.
deploy_and_wait() {
  create_source "${@:3}"
  wait_until source_contains "\"$1\":$2,"
}

# Prints the CPU time of Harrier and its PostgreSQL backends, in clock ticks.
read_cpu_ticks() {
  local processes=$harrier_pid process
  [[ -z $postgres_url ]] ||
    processes+=" $(psql -At "$postgres_url" -c "SELECT pid FROM pg_stat_activity WHERE datname = '$database'
      AND backend_type = 'client backend'")"
  for process in $processes; do cat "/proc/$process/stat"; done | awk '{ sum += $14 + $15 } END { print sum }'
}

# Prints the CPU usage over $1 seconds, in percent of one core.
measure_cpu_percent() {
  local initial_ticks
  initial_ticks=$(read_cpu_ticks)
  sleep "$1"
  format_expression %.2f "($(read_cpu_ticks) - $initial_ticks) * 100 / $(getconf CLK_TCK) / $1"
}

is_cpu_idle() { (($(measure_cpu_percent 0.5 | cut -d. -f1) < 10)); }

# Creates 100 auto-assignments whose queries match no target of the fleet.
add_auto_assignments() {
  local number queries
  for number in {1..100}; do
    queries=("name==new-$number-*" "attribute.board==other-$number" "tag==other-$number"
      "attribute.region==north;attribute.board==other-$number")
    create_source autoassignments "auto-$number" "${queries[number % 4]}"
  done
  wait_until is_cpu_idle
}

run_full_scans() { for _ in {1..10}; do count_matches targets 'name==*432*'; done; }

benchmark_rollout() {
  prepare_fleet
  register_fleet
  measure_under_load "Nothing, for comparison" sleep 2
  # The retry budget has one slot, so that all retries except one are held.
  measure_under_load "A rollout, from creation to all pending" \
    deploy_and_wait running "$TARGETS" rollouts all "$FLEET_QUERY" \
    '"errorCondition": {"expression": "100"}, "retry": {"maxRetries": 0, "budget": {"percent": 0, "minConcurrent": 1}}'
  has_count targets "$FLEET_QUERY;updateStatus==pending" "$TARGETS" || exit_with_error "not every target is pending"
  print_get_latency "rest/v1/$source/deploygroups/$(get_json_value "$source/deploygroups" '.content[0].id')/targets"
  send_requests_until failure "$(get_first_action_id 1)" source_contains "\"error\":$TARGETS,"
  measure_under_load "Ten full scans" run_full_scans
  measure_under_load "A bulk retry of them all" post_json actions/retry '{"q": "status==error"}'
  matches_json_filter "$source" ".retries | .waiting + .held.budget + .inFlight == $TARGETS" ||
    exit_with_error "expected $TARGETS retried actions"
  print_get_latency rest/v1/retries/summary
  local matcher
  for matcher in '"causes": ["server"]' '"messages": ["503"]'; do
    print_duration "Preview with q and $matcher" post_json retries/preview '{"q": "hadRetries==true",
      "retry": {"maxRetries": 3, "statusCodeMatcher": {"mode": "allowlist", '"$matcher"'}}}'
  done
  local rollout=$source
  add_auto_assignments
  print_row "Idle with 100 auto-assignments and the retries waiting" "$(measure_cpu_percent 20)% of a core"
  source=$rollout
  send_requests_until poll 0 source_contains '"waiting":0,'
  print_row "Polls whose retry is held: per second, p99 in ms" "$(run_poll_load "$harrier_url")"
  print_row "Peak memory" "$(read_peak_memory)"
}

# Sends the HTTP method $1 to the subpath $2 of `source`, and waits until its JSON contains $3.
send_command() {
  call_api "rest/v1/$source$2" -X "$1"
  wait_until source_contains "$3"
}

benchmark_groups() {
  prepare_fleet
  register_fleet
  measure_under_load "A rollout in one group" deploy_and_wait running "$TARGETS" rollouts one "$FLEET_QUERY" \
    '"retry": {"maxRetries": 3, "delayPolicy": {"initialDelaySeconds": 3600, "jitter": "none"}}'
  simulate_updates
  measure_under_load "Stop it" send_command POST /stop '"status":"stopped"'
  measure_under_load "Delete it" send_command DELETE "" '"status":"deleted"'
  measure_under_load "A rollout in 100 groups, until all have actions" \
    deploy_and_wait notstarted 0 rollouts hundred "$FLEET_QUERY" \
    '"amountGroups": 100, "retry": {"maxRetries": 3}'
  measure_under_load "Stop it" send_command POST /stop '"status":"stopped"'
  measure_under_load "A dynamic rollout, until all are pending" \
    deploy_and_wait running "$TARGETS" rollouts dynamic "$FLEET_QUERY" \
    "\"dynamic\": true, \"amountGroups\": 0, \"dynamicGroupTemplate\": {\"targetCount\": $TARGETS}"
  print_row "Peak memory" "$(read_peak_memory)"
}

is_pending() { [[ $(call_api "rest/v1/targets/$1") == *'"updateStatus":"pending"'* ]]; }

create_target_and_wait() {
  post_json targets "[{\"controllerId\": \"$1\"}]"
  wait_until is_pending "$1"
}

tag_targets_and_wait() {
  post_json "targettags/$1/assigned" "@$temp_directory/tagged"
  wait_until source_contains "\"running\":$TAGGED_COUNT,"
}

benchmark_auto() {
  local TAGGED_COUNT=20000 number tag
  prepare_fleet
  register_fleet
  send_requests_until attributes 0 has_count targets attribute.revision==2 "$TARGETS"
  print_duration "Create 100 auto-assignments, until their searches end" add_auto_assignments
  for number in {1..5}; do
    print_duration "From creating a target to its action" create_target_and_wait "new-100-$number"
  done
  tag=$(post_json targettags '[{"name": "canary"}, {"name": "plain"}]' | jq '.[0].id')
  jq -nc "$JQ_DEFINITIONS [range(1; $TAGGED_COUNT + 1) | format_controller_id]" > "$temp_directory/tagged"
  measure_under_load "Tag $TAGGED_COUNT targets" post_json "targettags/$((tag + 1))/assigned" "@$temp_directory/tagged"
  print_duration "From creating a target behind those to its action" create_target_and_wait new-100-6
  create_source autoassignments canary tag==canary
  wait_until is_cpu_idle
  measure_under_load "Tag them for an auto-assignment, until all are pending" tag_targets_and_wait "$tag"
  measure_under_load "An auto-assignment over the fleet" \
    deploy_and_wait running "$TARGETS" autoassignments all "$FLEET_QUERY"
  print_row "Peak memory" "$(read_peak_memory)"
}
