# SPDX-License-Identifier: MIT
"""Pushing the current branch to its namesake, where a plain `git push` would send it."""

from qx.base.errors import NeedsPerson
from qx.git.process import GitFailed
from qx.git.repo import Git
from qx.git.state import short_name


def push_remote(git: Git, branch: str) -> str:
    """Raises where `git push` would refuse, or would change a branch of another name."""
    name = short_name(branch)

    def config(*keys: str) -> str | None:
        return next(filter(None, (git.ask("config", key) for key in keys)), None)

    remotes = git.run("remote").split()
    fetched_from = config(f"branch.{name}.remote") or (remotes[0] if len(remotes) == 1 else "origin")
    remote = config(f"branch.{name}.pushRemote", "remote.pushDefault") or fetched_from
    mode, upstream = config("push.default") or "simple", config(f"branch.{name}.merge")
    publish = f"Run `git push --set-upstream {remote if remote in remotes else 'REMOTE'} {name}`"

    def refusal(problem: str, next_step: str = publish) -> NeedsPerson:
        return NeedsPerson(f"--push: {problem}. {next_step}, or leave out --push.")

    if remote == "." or not (remotes or upstream):
        raise refusal(f"the branch {name} has no upstream on a remote")
    if refspecs := git.ask("config", "--get-all", f"remote.{remote}.push"):
        sent_to = git.run("for-each-ref", "--format=%(push:remoteref)", branch)
        if sent_to != branch and not {"HEAD", name, f"{name}:{name}"} & {*refspecs.replace("+", "").split()}:
            raise refusal(f"remote.{remote}.push does not send {name} to a branch of that name", "Change that setting")
    elif mode == "nothing":
        raise refusal("push.default is `nothing`, so `git push` sends no branch", "Set it to `simple`")
    elif mode == "matching":
        if not git.commit_id(f"refs/remotes/{remote}/{name}"):
            raise refusal(f"{remote} has no branch {name}")
    elif mode != "current" and (remote == fetched_from or mode != "simple"):
        if not upstream and git.ask("config", "--type=bool", "push.autoSetupRemote") != "true":
            raise refusal(f"the branch {name} has no upstream")
        if upstream and (remote, upstream) != (fetched_from, branch):
            followed = f"{fetched_from}/{short_name(upstream)}"
            raise refusal(f"{name} follows {followed}, and qx pushes only to {remote}/{name}")
    return remote


def push_branch(git: Git, branch: str) -> None:
    remote, name = push_remote(git, branch), short_name(branch)
    if git.commit_id(branch) == git.commit_id(f"refs/remotes/{remote}/{name}"):
        return
    try:
        git.run("push", "--quiet", "--no-follow-tags", "--recurse-submodules=no", "--", remote, f"{branch}:{branch}")
    except GitFailed as error:
        raise NeedsPerson(
            f"{error.cause}. The commits are safe on {name}, and qx never forces a push. Bring in the remote's changes "
            "(`git pull`, and after a conflict `qx notebook merge`) or mend the access, then run qx again."
        ) from error
