# @modelcontextprotocol/server-memory 2026.8.31
name: memory
tools:
  read_graph: {}
  search_nodes: {args: {query: none}}
  open_nodes: {args: {names: none}}
  create_entities: {effect: local, args: {entities: none}}
  create_relations: {effect: local, args: {relations: none}}
  add_observations: {effect: local, args: {observations: none}}
  delete_entities: {effect: local, args: {entityNames: none}}
  delete_observations: {effect: local, args: {deletions: none}}
  delete_relations: {effect: local, args: {relations: none}}
