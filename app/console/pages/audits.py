from starlette.responses import Response, StreamingResponse

from app.console.conversation import audited
from app.console.routing import Pages
from app.console.visits import Visit, attachment, whole_number
from app.resources.audits import service
from app.resources.audits.routes import JSON_LINES
from app.resources.audits.schemas import AuditFilter

pages = Pages()


@pages.get("/audits")
async def audits(visit: Visit) -> Response:
    page = await service.list_audits(visit.runtime, visit.caller, visit.parse(AuditFilter), visit.paging)
    return await visit.show("audits/list.html", page=page)


@pages.get("/audits/export")
async def export_audits(visit: Visit) -> Response:
    lines = service.export_audits(visit.runtime, visit.caller, visit.parse(AuditFilter))
    return StreamingResponse(lines, headers=attachment("audits.jsonl"), media_type=JSON_LINES)


@pages.get("/audits/{id}")
async def audit(visit: Visit, id: str) -> Response:
    found = await service.get_audit(visit.runtime, visit.caller, whole_number(id, digits=18))
    return await visit.show("audits/audit.html", audit=found, conversation=audited(found))
