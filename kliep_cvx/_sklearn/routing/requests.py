"""Read what estimators and scorers ask of scikit-learn's metadata routing."""

from collections.abc import Iterator
from typing import Any

from sklearn import config_context, get_config
from sklearn.utils.metadata_routing import MetadataRequest, MetadataRouter, get_routing_for_object


def routing_of(part: Any) -> Any:
    """Return a copy of the part's requests or router, or None if it refuses routing."""
    # From scikit-learn 1.10, every scaler and scorer asks by itself unless this is off.
    automatic = dict.fromkeys(get_config().keys() & {"enable_metadata_auto_requests"}, False)
    with config_context(enable_metadata_routing=True, **automatic):
        try:
            return get_routing_for_object(part)
        except NotImplementedError:
            return None


def routes(part: Any) -> bool:
    return isinstance(routing_of(part), MetadataRouter)


def asks_for(part: Any, name: str, method: str = "fit") -> bool:
    routing = routing_of(part)
    return routing is not None and bool(routing.consumes(method, [name]))


def own_requests(part: Any, method: str = "fit") -> dict[str, Any]:
    """Return the requests of a part that routes to no others."""
    routing = routing_of(part)
    return dict(getattr(routing, method).requests) if isinstance(routing, MetadataRequest) else {}


def fit_requests(part: Any) -> Iterator[tuple[str, Any]]:
    """Yield each argument, with its request, that the part or one within it can be fitted with."""
    pending = [routing_of(part)]
    while pending:
        routing = pending.pop()
        if isinstance(routing, MetadataRouter):
            pending += [pair.router for _, pair in routing]
        elif routing is not None:
            for method in (routing.fit, routing.split, routing.score):
                yield from method.requests.items()


def requested_arguments(estimator: Any) -> set[str]:
    """Return the arguments of ``fit``, other than weights, that the estimator's parts request."""
    requests = [(name, alias) for name, alias in fit_requests(estimator) if alias]
    names = {name if alias is True else alias for name, alias in requests}
    return {name for name in names - {"sample_weight"} if asks_for(estimator, name)}


def request(method: str, requests: dict[str, Any]) -> MetadataRequest:
    result = MetadataRequest(owner="ImportanceWeighted")
    for name, alias in requests.items():
        getattr(result, method).add_request(param=name, alias=alias)
    return result
