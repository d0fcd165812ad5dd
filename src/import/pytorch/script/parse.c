#include "import/pytorch/script/syntax.h"
#include "import/pytorch/script/token.h"

enum { MAX_DEPTH = 200 };

typedef struct parser {
  pt_lexer lexer;
  kiln_import *import;
  kiln_status *status;
  kiln_map variables; /* of the function that it is in */
  int depth;
} parser;

static void expected(parser *p, const char *what) {
  if (!p->lexer.fault) p->lexer.fault = what;
  p->lexer.kind = PT_TOKEN_END;
}

static void advance(parser *p) {
  if (!p->lexer.fault) kiln_pt_next_token(&p->lexer);
}

static bool at_symbol(const parser *p, char symbol) {
  return p->lexer.kind == PT_TOKEN_SYMBOL && p->lexer.symbol == symbol;
}

static bool accept(parser *p, char symbol) {
  const bool found = at_symbol(p, symbol);
  if (found) advance(p);
  return found;
}

static bool accept_word(parser *p, const char *word) {
  const bool found = p->lexer.kind == PT_TOKEN_WORD && kiln_is(p->lexer.word, word);
  if (found) advance(p);
  return found;
}

static const char *word(parser *p) {
  if (p->lexer.kind != PT_TOKEN_WORD) expected(p, "a name");
  const char *text = p->lexer.kind == PT_TOKEN_WORD ? p->lexer.word : "";
  advance(p);
  return text;
}

static pt_syntax *add(parser *p, pt_syntax *parent, pt_syntax *child) {
  KILN_APPEND(p->lexer.arena, parent->children, parent->count, child);
  return parent;
}

/* `first` may be NULL. */
static pt_syntax *node(parser *p, pt_form form, pt_syntax *first) {
  pt_syntax *made = KILN_NEW(p->lexer.arena, pt_syntax, 1);
  made->form = form;
  made->name = "";
  if (!p->status && (p->status = kiln_import_spend(p->import, 1))) expected(p, "less code");
  return first ? add(p, made, first) : made;
}

/* ---- Expressions ---- */

static pt_syntax *expression(parser *p);

static pt_syntax *variable(parser *p) {
  pt_syntax *made = node(p, PT_VARIABLE, NULL);
  made->name = word(p);
  const pt_syntax *earlier = kiln_name_get(&p->variables, made->name);
  made->slot = earlier ? earlier->slot : p->variables.count;
  if (!earlier) kiln_name_put(&p->variables, made->name, made);
  return made;
}

/* Items up to `close`. Returns whether there was a comma. */
static bool items(parser *p, pt_syntax *list, char close) {
  bool comma = false;
  while (!accept(p, close) && !p->lexer.fault) {
    pt_syntax *item = expression(p);
    if (list->form == PT_CALL && item->form == PT_VARIABLE && accept(p, '=')) {
      const char *keyword = item->name;
      item = node(p, PT_KEYWORD, expression(p));
      item->name = keyword;
    }
    add(p, list, item);
    if (list->form == PT_NEW_DICT && !accept(p, ':')) expected(p, "':'");
    if (list->form == PT_NEW_DICT) add(p, list, expression(p));
    if (accept(p, ','))
      comma = true;
    else if (!at_symbol(p, close))
      expected(p, "a comma or a closing bracket");
  }
  return comma;
}

static pt_syntax *atom(parser *p) {
  if (p->lexer.kind == PT_TOKEN_WORD) return variable(p);
  pt_syntax *made = node(p, PT_LITERAL, NULL);
  if (p->lexer.kind == PT_TOKEN_LITERAL) {
    made->literal = p->lexer.literal;
    advance(p);
  } else if (accept(p, '(')) {
    made->form = PT_NEW_TUPLE;
    if (!items(p, made, ')') && made->count == 1) return made->children[0];
  } else if (accept(p, '[')) {
    made->form = PT_NEW_LIST;
    items(p, made, ']');
  } else if (accept(p, '{')) {
    made->form = PT_NEW_DICT;
    items(p, made, '}');
  } else {
    expected(p, "an expression");
  }
  return made;
}

static pt_syntax *expression(parser *p) {
  const int depth = p->depth;
  if (++p->depth > MAX_DEPTH) expected(p, "less nesting");
  pt_syntax *made = atom(p);
  while (p->lexer.kind == PT_TOKEN_SYMBOL && strchr(".([", p->lexer.symbol)) {
    const char symbol = p->lexer.symbol;
    advance(p);
    if (++p->depth > MAX_DEPTH) expected(p, "less nesting");
    made = node(p, symbol == '.' ? PT_ATTRIBUTE : symbol == '(' ? PT_CALL : PT_SUBSCRIPT, made);
    if (symbol == '.')
      made->name = word(p);
    else
      items(p, made, symbol == '(' ? ')' : ']');
  }
  p->depth = depth;
  return made;
}

/* One, or a tuple without brackets. */
static pt_syntax *expressions(parser *p) {
  pt_syntax *first = expression(p);
  if (!at_symbol(p, ',')) return first;
  pt_syntax *tuple = node(p, PT_NEW_TUPLE, first);
  while (accept(p, ',') && p->lexer.kind != PT_TOKEN_NEWLINE && !at_symbol(p, '='))
    add(p, tuple, expression(p));
  return tuple;
}

/* ---- Statements. Each ends at a line break, which tells the next line's indent. ---- */

static pt_syntax *statement(parser *p, size_t indent);

static pt_syntax *statements(parser *p, size_t indent) {
  pt_syntax *block = node(p, PT_BLOCK, NULL);
  if (++p->depth > MAX_DEPTH) expected(p, "less nesting");
  while (p->lexer.kind != PT_TOKEN_END && p->lexer.indent >= indent) {
    if (p->lexer.kind == PT_TOKEN_NEWLINE)
      advance(p);
    else if (!accept_word(p, "pass"))
      add(p, block, statement(p, indent));
  }
  p->depth--;
  return block;
}

static pt_syntax *block(parser *p, size_t outer) {
  if (!accept(p, ':') || p->lexer.kind != PT_TOKEN_NEWLINE || p->lexer.indent <= outer)
    expected(p, "':' and an indented block");
  return statements(p, p->lexer.indent);
}

static pt_syntax *declaration(parser *p, pt_syntax *target) {
  pt_syntax *made = add(p, node(p, PT_DECLARE, target), expression(p));
  return accept(p, '=') ? add(p, made, expression(p)) : made;
}

static pt_syntax *function(parser *p, size_t indent) {
  const kiln_map outer = p->variables;
  pt_syntax *made = node(p, PT_FUNCTION, NULL);
  made->name = word(p);
  p->variables = (kiln_map){p->lexer.arena};
  if (!accept(p, '(')) expected(p, "'('");
  while (!accept(p, ')') && !p->lexer.fault) {
    pt_syntax *name = variable(p);
    add(p, made, accept(p, ':') ? declaration(p, name) : add(p, node(p, PT_DECLARE, name), name));
    accept(p, ',');
  }
  if (accept(p, '>')) expression(p);
  add(p, made, block(p, indent));
  made->slot = p->variables.count;
  p->variables = outer;
  return made;
}

static void list_members(parser *p, pt_syntax *owner, const pt_syntax *block) {
  owner->members = kiln_arena_copy(p->lexer.arena, &(kiln_map){p->lexer.arena}, sizeof(kiln_map));
  for (size_t i = 0; i < block->count; i++) {
    pt_syntax *member = block->children[i];
    if (member->form == PT_FUNCTION || member->form == PT_CLASS)
      kiln_name_put(owner->members, member->name, member);
    else if (member->form == PT_ASSIGN || (member->form == PT_DECLARE && member->count == 3))
      kiln_name_put(owner->members, member->children[0]->name, member);
  }
}

static pt_syntax *class(parser *p, size_t indent) {
  pt_syntax *made = node(p, PT_CLASS, NULL);
  made->name = word(p);
  pt_syntax *base = at_symbol(p, '(') ? expression(p) : NULL;
  add(p, made, block(p, indent));
  list_members(p, made, made->children[0]);
  return base ? add(p, made, base) : made;
}

static pt_syntax *branch(parser *p, size_t indent) {
  pt_syntax *made = node(p, PT_IF, expression(p));
  add(p, made, block(p, indent));
  if (p->lexer.kind == PT_TOKEN_NEWLINE && p->lexer.indent == indent) advance(p);
  const bool has_else = p->lexer.indent == indent && accept_word(p, "else");
  return add(p, made, has_else ? block(p, indent) : node(p, PT_BLOCK, NULL));
}

static pt_syntax *loop(parser *p, size_t indent, pt_form form) {
  pt_syntax *made = node(p, form, NULL);
  made->slot = p->variables.count;
  add(p, made, form == PT_FOR ? variable(p) : expression(p));
  if (form == PT_FOR) {
    const pt_syntax *range = accept_word(p, "in") ? add(p, made, expression(p))->children[1] : made;
    if (range->form != PT_CALL || range->count != 2 || !kiln_is(range->children[0]->name, "range"))
      expected(p, "a loop over range(count)");
  }
  return add(p, made, block(p, indent));
}

static pt_syntax *with(parser *p, size_t indent) {
  pt_syntax *made = node(p, PT_WITH, expression(p));
  pt_syntax *name = accept_word(p, "as") ? variable(p) : NULL;
  add(p, made, block(p, indent));
  return name ? add(p, made, name) : made;
}

static pt_syntax *simple_statement(parser *p) {
  if (accept_word(p, "return")) return node(p, PT_RETURN, expressions(p));
  pt_syntax *first = expressions(p);
  if (accept(p, ':')) return declaration(p, first);
  return accept(p, '=') ? add(p, node(p, PT_ASSIGN, first), expressions(p)) : first;
}

static pt_syntax *statement(parser *p, size_t indent) {
  if (accept_word(p, "def")) return function(p, indent);
  if (accept_word(p, "class")) return class(p, indent);
  if (accept_word(p, "if")) return branch(p, indent);
  if (accept_word(p, "for")) return loop(p, indent, PT_FOR);
  if (accept_word(p, "while")) return loop(p, indent, PT_WHILE);
  if (accept_word(p, "with")) return with(p, indent);
  const bool imports = accept_word(p, "import"); /* as PyTorch before 1.5 writes */
  pt_syntax *made = simple_statement(p);
  if (p->lexer.kind != PT_TOKEN_NEWLINE && p->lexer.kind != PT_TOKEN_END)
    expected(p, "the end of the line");
  return imports ? node(p, PT_BLOCK, NULL) : made;
}

kiln_status *kiln_pt_parse(kiln_import *import, pt_bytes source, pt_syntax **out) {
  char *text = KILN_NEW(import->scratch, char, source.size + 1);
  memcpy(text, source.data, source.size);
  parser p = {{import->scratch, text, .line = 1}, import, .variables.arena = import->scratch};
  advance(&p);
  *out = statements(&p, 0);
  list_members(&p, *out, *out);
  if (p.status || !p.lexer.fault) return p.status;
  return kiln_invalid("line %zu: expected %s", p.lexer.line, p.lexer.fault);
}
