"""Routes for the caller's identity and, for admins, users and keys."""

from typing import Self
from uuid import UUID

from pydantic import BaseModel, Field

from memorist.core.errors import Conflict
from memorist.memory import access, end_users, forgetting, removed_users
from memorist.memory.access import NewKey, User
from memorist.memory.account import Account, open_account
from memorist.memory.preferences import update_preferences
from memorist.server.auth import AdminRoute, Caller, create_router
from memorist.server.schemas import RequestBody
from memorist.store.end_users import EndUser
from memorist.store.keys import KeyKind
from memorist.store.preferences import Preferences, WeightUnit
from memorist.store.removed_users import RemovedUser

router = create_router("users")
admin_router = create_router("admin", AdminRoute, "/api/admin")


class CurrentUser(BaseModel):
    name: str
    admin: bool
    timezone: str = Field(description="Decides your days: your own zone, or else the server's.")
    has_own_timezone: bool
    weight_unit: WeightUnit | None = Field(description="Null shows each weight as it was entered.")

    @classmethod
    def from_account(cls, account: Account, is_admin: bool) -> Self:
        return cls(
            name=account.user_id,
            admin=is_admin,
            timezone=str(account.zone),
            has_own_timezone=account.preferences.timezone is not None,
            weight_unit=account.preferences.weight_unit,
        )


class PreferenceChanges(RequestBody):
    timezone: str | None = Field(None, description="An IANA name, such as Europe/Lisbon.")
    weight_unit: WeightUnit | None = None


class UserPermissions(RequestBody):
    admin: bool


class NewUser(RequestBody):
    name: str
    admin: bool = False
    existing_memory: removed_users.ExistingMemory | None = Field(
        None, description="Required if the name has a memory, such as a removed user's."
    )


class KeyRequest(RequestBody):
    user: str
    label: str = ""
    kind: KeyKind = Field(
        "ordinary",
        description="`gateway`: a separate memory for each end user that a client names. "
        "`one_person`: they are all `user`. `ordinary`: a second end user is refused.",
    )


@router.get("/me")
async def who_am_i(caller: Caller) -> CurrentUser:
    return CurrentUser.from_account(caller.account, caller.is_admin)


@router.patch("/me")
async def set_preferences(changes: PreferenceChanges, caller: Caller) -> CurrentUser:
    """A field that is left out stays as it is."""
    account = await update_preferences(caller.account, Preferences(**dict(changes)))
    return CurrentUser.from_account(account, caller.is_admin)


@admin_router.get("/users")
async def list_users(caller: Caller) -> list[User]:
    return await access.list_users(caller.account.db)


@admin_router.post("/users", status_code=201)
async def add_user(user: NewUser, caller: Caller) -> NewKey:
    """Their first key is in the response, and can't be shown again."""
    if not await removed_users.release_name(
        caller.account.settings, user.name, user.existing_memory
    ):
        raise Conflict(
            f"The name {user.name} has a memory already. Choose another name, "
            'or set `existing_memory` to "restore" or "erase".'
        )
    return await access.add_user(caller.account.db, user.name, admin=user.admin)


@admin_router.patch("/users/{name:path}", status_code=204)
async def set_rights(name: str, permissions: UserPermissions, caller: Caller) -> None:
    await access.set_admin(caller.account.db, name, permissions.admin, require_remaining_admin=True)


@admin_router.delete("/users/{name:path}", status_code=204)
async def remove_user(name: str, caller: Caller) -> None:
    """Revoke the user's access. Their memory stays."""
    await access.remove_user(caller.account.db, name, require_remaining_admin=True)


@admin_router.get("/removed-users")
async def list_removed_users(caller: Caller) -> list[RemovedUser]:
    """List the users who have a memory but no access."""
    return await removed_users.list_removed_users(caller.account.db)


@admin_router.delete("/removed-users/{name:path}", status_code=204)
async def erase_removed_user(name: str, caller: Caller) -> None:
    await removed_users.erase_removed_user(caller.account.settings, name)


@admin_router.post("/keys", status_code=201)
async def add_key(body: KeyRequest, caller: Caller) -> NewKey:
    """The key is in the response, and can't be shown again."""
    return await access.add_key(caller.account.db, body.user, body.label, body.kind)


@admin_router.delete("/keys/{key_id}", status_code=204)
async def revoke_key(key_id: UUID, caller: Caller) -> None:
    await access.revoke_key(caller.account.db, key_id, require_remaining_admin=True)


@admin_router.get("/end-users")
async def list_end_users(caller: Caller) -> list[EndUser]:
    """List the accounts that gateway keys created."""
    return await end_users.list_end_users(caller.account.db)


@admin_router.delete("/end-users/{user_id}", status_code=204)
async def erase_end_user(user_id: str, caller: Caller) -> None:
    """Erase one of those accounts, with all of its memory."""
    await end_users.require_end_user(caller.account.db, user_id)
    await forgetting.erase_user(await open_account(user_id, caller.account.settings))
