"""An entry of the audit log as a sentence. It is worded when it is read, so old ones are too."""

import re

from steelyard.store.team.audit import AuditEntry

DEAD_TOKENS = {"revoked": "tried a revoked token", "expired": "tried an expired token"}

_ACTS = {
    "added a user": "added the user {subject}",
    "added an administrator": "added {subject} as a server admin",
    "appointed an administrator": "made {subject} a server admin",
    "dismissed an administrator": "dismissed {subject} as a server admin",
    "became the first administrator": "became the first server admin",
    "disabled a user": "disabled the user {subject}",
    "enabled a user": "enabled the user {subject}",
    "made a link that sets a password": "made a link that sets the password of {subject}",
    "set a password": "set the password of {subject}",
    "added a project": "added the project {project}",
    "removed a member": "removed {subject} from the project {project}",
    "made a token": "made the token {subject}",
    "revoked a token": "revoked the token {subject}",
    **{
        f"{act} a connection": f"{act} the connection {{subject}}"
        for act in ("added", "changed", "removed")
    },
    "allowed an address": "allowed the address {subject}",
    "removed an allowed address": "removed the allowed address {subject}",
    **{
        f"gave the role {role}": f"gave the role {role} to {{subject}}"
        for role in ("viewer", "reviewer", "editor", "admin")
    },
}

# An act, and the routes that do it: without /api or /p/{project}, and POST unless another method
# is named. {} is each name in the path. `#word` is the form's button, its field `do`.
_REQUESTS = """
start a run: /runs
count the calls of a run: /dry-runs
list the cases of an experiment: /dry-runs/cases
read an experiment's stored parts: /expansions
upload a run: /uploads
index the run {}: PUT /runs/{run}/index
drop the index of the run {}: DELETE /runs/{run}/index
approve the run {}: /runs/{run}/approvals, /runs/{run}/approve
apply another policy to the run {}: /runs/{run}/decisions, /runs/{run}/decide
re-grade the run {}: /runs/{run}/regrades, /runs/{run}/regrade
resume the run {}: /runs/{run}/resume
repeat the run {}: /runs/{run}/again
release the run {} by exception: /runs/{run}/exceptions, /runs/{run}/exception
analyze the run {}: /runs/{run}/analysis, /runs/{run}/explain
compare two runs: /comparisons
compare the run {} with another: /runs/{run}/compare
start a job: /jobs
cancel the job {}: /jobs/{job}/cancel, /jobs/{id}/cancel

save the {} {}: PUT /library/{kind}/{name}
archive the {} {}: DELETE /library/{kind}/{name}, /library/{kind}/{name}/archive
rename the {} {}: /library/{kind}/{name}/rename
restore the {} {}: /library/{kind}/{name}/restore
run the {} {}: /library/{kind}/{name}/runs, /library/{kind}/{name}/run
save a {}: /library/{kind}/new
save an experiment: /experiments/new
save and run an experiment: /experiments/new#run
save a template: /experiments/new#template
test an experiment on a few cases: /tries/experiment, /experiments/new#try
save an evaluator: /evaluators/new
test an evaluator: /tries/evaluator, /evaluators/new#try
test the evaluator {}: /evaluators/{name}, /evaluators/{name}#try

import cases into the dataset {}: /datasets/{name}
change the settings of the dataset {}: PATCH /datasets/{name}, /datasets/{name}/settings
rename the dataset {}: /datasets/{name}/rename
archive the dataset {}: /datasets/{name}/archive
restore the dataset {}: /datasets/{name}/restore
edit the dataset {}: /datasets/{name}/edits
add a case to the dataset {}: /datasets/{reference}/add
edit a case of the dataset {}: /datasets/{reference}/case
remove a case from the dataset {}: /datasets/{reference}/remove
sync the dataset {}: /datasets/{name}/syncs, /datasets/{name}/sync
rotate cases out of the dataset {}: /datasets/{name}/rotations, /datasets/{name}/rotate
preview an import: /dataset-previews
preview an import into the dataset {}: /datasets/{name}/previews
upload a file: /files, /datasets/-/upload
clear old uploads: DELETE /files
discard the upload {}: DELETE /files/{id}, /datasets/-/upload/{id}/discard
preview the upload {}: /files/{id}/inspections
import the upload {}: /files/{id}/datasets, /datasets/-/upload/{id}
replace a dataset's cases with the upload {}: /files/{id}/versions
add the upload {} to a dataset: /files/{id}/additions
recommend the cases of the upload {}: /files/{id}/candidates
point the group {} to a dataset: PUT /groups/{name}/current
point a group to a dataset: /datasets/-/groups/point
extend the group {} with the dataset {}: PUT /groups/{name}/members/{dataset}
add a dataset to a group: /datasets/-/groups/add
clear the group {} of the dataset {}: DELETE /groups/{name}/members/{dataset}
remove a dataset from a group: /datasets/-/groups/remove

make a golden set: /golden-sets, /datasets/-/golden
promote cases to the golden set {}: /golden-sets/{name}/promotions
promote or recommend cases for the golden set {}: /datasets/{name}/take
promote a case of the run {}: /runs/{run}/case/promote
recommend cases for a golden set: /candidates
score recommendations: /candidates/scores
score the recommendations for {}: /datasets/{name}/score
accept recommendations: /candidates/acceptances
reject recommendations: /candidates/rejections
decide on recommendations for {}: /datasets/{name}/recommendations
accept recommendations for {}: /datasets/{name}/recommendations#accept
reject recommendations for {}: /datasets/{name}/recommendations#reject

create an issue from the run {}: /runs/{run}/issues, /runs/{run}/selection#issue
act on cases of the run {}: /runs/{run}/selection
add cases of the run {} to a golden set: /runs/{run}/selection#golden
send cases of the run {} to review: /runs/{run}/selection#review
change cases of the dataset {}: /datasets/{reference}/selection
decide on issues: /issues
accept issues: /issue-acceptances, /issues#accept
reject issues: /issue-rejections, /issues#reject
reset issues: /issue-resets, /issues#reset
decide on the issue {}: /issues/{id}
accept the issue {}: /issues/{id}#accept
reject the issue {}: /issues/{id}#reject
reset the issue {}: /issues/{id}#reset
promote issues to a dataset: /issue-promotions
promote the issue {} to a dataset: /issues/{id}/promote
mine a run for issues: /minings, /issues/rules#mine
propose rules: /rules, /issues/rules
decide on the rule {}: /issues/rules/{id}
approve the rule {}: /rules/{id}/approve, /issues/rules/{id}#approve
reject the rule {}: /rules/{id}/reject, /issues/rules/{id}#reject

calibrate an evaluator on the run {}: /runs/{run}/calibrations, /runs/{run}/calibrations/file
calibrate an evaluator on the run {}: /runs/{run}/reviews/calibration, /calibration/{run}
draw a sample of the run {}: /runs/{run}/samples, /runs/{run}/samples/file
draw a sample of the run {}: /runs/{run}/reviews/sample, /calibration/{run}/sample
draw a sample to review: /review/sample
measure an evaluator on the run {}: /calibration/{run}/measure
create a playground: /playground
edit the playground {}: /playground/{id}, /playground/{id}/draft, /playground/{id}/restore
run the playground {}: /playground/{id}#run
cancel a run of the playground {}: /playground/{id}/stop
save a result of the playground {}: /playground/{id}/save
copy the playground {}: /playground/{id}/copy
delete the playground {}: /playground/{id}/remove
test the run {} for position bias: /runs/{run}/probes/position
test the run {} for verbosity bias: /runs/{run}/probes/verbosity
measure consistency: /consistency
propose an amendment to a rubric: /amendments
approve the amendment {}: /amendments/{id}/approve
reject the amendment {}: /amendments/{id}/reject
propose failure classes: /failure-classes
approve the failure class {}: /failure-classes/{id}/approve
reject the failure class {}: /failure-classes/{id}/reject
decide on the {} {}: /proposals/{kind}/{id}
approve the {} {}: /proposals/{kind}/{id}#approve
reject the {} {}: /proposals/{kind}/{id}#reject

ask for a review: /reviews
ask for a review in the run {}: /runs/{run}/case/review
reserve a review item: /reservations, /review/next
give back the review item {}: DELETE /reviews/{item}/reservation, /review/items/{item}/release
skip the review item {}: /review/items/{item}/skip
give a verdict on the review item {}: /reviews/{item}/verdicts, /review/items/{item}
correct their verdict on the review item {}: /review/items/{item}#correct
decide the run {} with the verdicts so far: /runs/{run}/reviews/decision
decide a run with the verdicts so far: /review/decide

register a remote evaluator: /functions
take questions for a remote evaluator: /questions
answer a callback: /callbacks/{id}
remove the remote evaluator {}: DELETE /remote-evaluators/{name}
remove a remote evaluator: /functions/forget

make a trigger: /triggers
save the trigger {}: /triggers/{name}/manual, /triggers/{name}/schedule, /triggers/{name}/watch
save the trigger {}: /triggers/{name}/webhook, /triggers/{name}/sync, /triggers/{name}/catch-up
remove the trigger {}: DELETE /triggers/{name}, /triggers/{name}/remove
edit the trigger {}: PATCH /triggers/{name}, /triggers/{name}/edit
renew the secret of the trigger {}: /triggers/{name}/secret
pause the trigger {}: /triggers/{name}/pause
resume the trigger {}: /triggers/{name}/resume
fire the trigger {}: /triggers/{name}/firings, /triggers/{name}/fire
call a trigger's webhook: /hooks/{project}/{name}
add a notification channel: /channels, /settings/pushes
change the notification channel {}: PATCH /channels/{name}, /settings/pushes/{name}
remove the notification channel {}: DELETE /channels/{name}, /settings/pushes/{name}/remove
test the notification channel {}: /channels/{name}/tests, /settings/pushes/{name}/test
send the notifications that are due: /deliveries
retry the notification {}: /deliveries/{id}/retry, /settings/deliveries/{id}

change the redaction rules: PUT /redaction, /settings/upkeep/redaction
test the redaction rules: /redaction/tries, /settings/upkeep/redaction/try
change the retention period: PUT /retention, /settings/upkeep/retention
preview a retention period: /settings/upkeep/retention/preview
prune old runs: /retention/prunings

send traces: /otlp/{project}/v1/traces, /otlp/{project}/v1/logs
send feedback on a trace: /online/feedback
validate the trace {}: /online/traces/{id}/validations, /online/traces/{id}
save a production rule: /online/rule
save the production rule {}: PUT /online/rules/{name}
remove the production rule {}: DELETE /online/rules/{name}, /online/rules/{name}/remove
retry the production rule {}: /online/rules/{rule}/retries, /online/rules/{name}/retry
take over the production rule {}: /online/rules/{name}/takeovers, /online/rules/{name}/take-over
change the production settings: PATCH /online/settings, /online/settings
score the waiting traces: /online/catch-ups

sign in: /login, /setup, /invitation
sign out: /logout
change their password: /account/password
make a token: /tokens, /account
revoke the token {}: DELETE /tokens/{id}, /account/tokens/{id}/revoke, /admin/tokens/{id}/revoke
add or invite a user: /users, /admin
change the account of {}: PATCH /users/{user}, /admin/users/{user}
make a link that sets the password of {}: /users/{user}/invitations
add a project: /projects, /admin/projects
give a role: /settings/members
give a role to {}: PUT /projects/{project}/members/{user}
remove a member: /settings/members/remove
remove the member {}: DELETE /projects/{project}/members/{user}
add a connection: /connections, /admin/connections
change the connection {}: PATCH /connections/{name}, /admin/connections/{name}
test the connection {}: /connections/{name}/tests, /admin/connections/{name}/test
remove the connection {}: DELETE /connections/{name}, /admin/connections/{name}/remove
allow an address: /addresses, /admin/addresses
remove an allowed address: DELETE /addresses, /admin/addresses/remove
"""
_WORDED = {
    route if " " in route else f"POST {route}": act
    for act, _, routes in (line.partition(": ") for line in _REQUESTS.splitlines() if line)
    for route in routes.split(", ")
}
_DRAFTS = {
    f"POST /p/{{project}}/{path}"
    for path in (
        "experiments/new",
        "evaluators/new",
        "evaluators/{name}",
        "library/{kind}/new",
        "online/rule",
        "runs/{run}/decide",
        "runs/{run}/regrade",
    )
}
_IRREGULAR = {
    "cancel": "cancelled",
    "draw": "drew",
    "drop": "dropped",
    "give": "gave",
    "make": "made",
    "read": "read",
    "reset": "reset",
    "run": "ran",
    "send": "sent",
    "skip": "skipped",
    "take": "took",
}


def is_worded(request: str) -> bool:
    """`request` is a method and a route, and perhaps `#button`."""
    return _key(request) in _WORDED


def is_draft(request: str, status: int) -> bool:
    """Such a form posts each step of its editing. Once it acts, it leads to another page."""
    return status == 200 and request in _DRAFTS


def run_reference(entry: AuditEntry) -> str:
    """As the request's address gave it. Empty if it is about no run."""
    return entry.subject.partition(" ")[0] if "{run}" in entry.action else ""


def sentence(entry: AuditEntry, run_name: str = "") -> str:
    token = f"“{entry.token_name}” ({entry.token})"
    for state, action in DEAD_TOKENS.items():
        if entry.action == action:
            return f"Someone tried {entry.actor}'s {state} token {token}."
    if entry.action == "failed to sign in":
        return f"Someone failed to sign in as {entry.actor or 'an unknown user'}."
    if entry.status is not None:
        said = _request(entry, entry.status, run_name)
    elif entry.action in _ACTS:
        said = _ACTS[entry.action].format(subject=entry.subject, project=entry.project)
    else:
        said = f"{entry.action} {entry.subject}".strip()
    using = f", with the token {token}" if entry.token else ""
    return f"{entry.actor or 'An outside service'} {said}{using}."


def _request(entry: AuditEntry, status: int, run_name: str) -> str:
    method, _, route = entry.action.partition(" ")
    holes = [hole for hole in re.findall(r"{\w+}", route) if hole != "{project}"]
    names = entry.subject.split(" ", max(0, len(holes) - 1)) + [""] * len(holes)
    if is_draft(entry.action, status):
        act = "edit a form"
    elif is_worded(entry.action):
        if run_name:
            names[0] = f"“{run_name}” ({names[0]})"
        act = _WORDED[_key(entry.action)].format(*names)
    else:
        values = dict(zip(holes, names, strict=False)) | {"{project}": entry.project or "-"}
        address = re.sub(r"{\w+}", lambda hole: values[hole[0]], route)
        act = f"open {address}" if method == "GET" else f"send {method} {address}"
    if status < 400:
        return re.sub(r"^[a-z-]+|(?<= and )[a-z]+|(?<= or )[a-z]+", _past, act, count=_verbs(act))
    if status == 403:
        return f"was not allowed to {act}"
    return f"tried to {act}, {'which was refused' if status < 500 else 'and the server failed'}"


def _key(request: str) -> str:
    return re.sub(r" (/api|/p/{project})/", " /", request, count=1)


def _verbs(act: str) -> int:
    """Two in "save and run an experiment"."""
    return 1 + (act.split()[1] in ("and", "or"))


def _past(found: re.Match[str]) -> str:
    verb = found[0]
    return _IRREGULAR.get(verb) or re.sub(r"y$", "i", verb).removesuffix("e") + "ed"
