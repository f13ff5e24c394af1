use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

fn run(api: ApiFormat, body: &str, allowed: &[&str]) -> Result<Filtered, Refused> {
    let allowed: Vec<String> = allowed.iter().map(ToString::to_string).collect();
    filter(api, &Bytes::from(body.to_owned()), &allowed, None)
}

fn text(api: ApiFormat, body: &str) -> String {
    String::from_utf8(run(api, body, &[]).unwrap().body.to_vec()).unwrap()
}

/// `REMOTE` marks what must go, and `LOCAL` what must stay.
#[test]
fn what_the_provider_would_act_on_goes_unless_it_is_allowed() {
    let url_image = json!({"type": "image", "source": {"type": "url", "url": "REMOTE"}});
    let addition =
        json!({"type": "tool_addition", "tool": {"definition": {"type": "mcp_toolset", "x": "REMOTE"}}});
    let file = json!({"fileData": {"fileUri": "https://REMOTE"}});
    let cases = [
        (
            ApiFormat::Messages,
            json!({
            "tools": [{"type": "web_fetch_20250910", "name": "REMOTE"}, {"name": "LOCAL"},
                      {"type": "bash_20250124", "name": "LOCAL"}, {"type": "bash_cloud_2030", "name": "REMOTE"}],
            "mcp_servers": [{"url": "REMOTE"}], "container": "REMOTE",
            "messages": [{"content": "LOCAL"}, {"content": [
                url_image, addition, {"type": "compaction", "tool_changes": [addition]},
                {"type": "tool_result", "content": [{"source": {"type": "content", "content": [url_image]}}]},
                {"type": "tool_use", "input": {"source": {"type": "url", "url": "LOCAL"}}},
                {"type": "search_result", "source": "LOCAL"}, {"source": {"type": "base64", "data": "LOCAL"}}]}]}),
        ),
        (
            ApiFormat::Responses,
            json!({
            "tools": [{"type": "mcp", "server_url": "REMOTE"}, {"type": "function", "name": "LOCAL"},
                      {"type": "namespace", "tools": [{"type": "web_search", "x": "REMOTE"}, {"type": "custom", "name": "LOCAL"}]},
                      {"type": "shell", "environment": {"type": "container_auto", "x": "REMOTE"}},
                      {"type": "shell", "environment": {"type": "local", "x": "LOCAL"}},
                      {"type": "tool_search", "execution": "client", "x": "LOCAL"}],
            "input": [{"type": "additional_tools", "tools": [{"type": "mcp", "server_url": "REMOTE"}]},
                      {"content": [{"file_url": "REMOTE"}, {"audio_url": "REMOTE"}, {"image_url": "data:LOCAL"}]},
                      {"output": [{"image_url": "REMOTE"}]}, {"output": {"image_url": "REMOTE"}}]}),
        ),
        (
            ApiFormat::ChatCompletions,
            json!({
            "tools": [{"type": "openrouter:web_search", "x": "REMOTE"}, {"type": "function"}], "web_search_options": {"x": "REMOTE"},
            "plugins": [{"id": "web", "x": "REMOTE"}, {"id": "response-healing", "x": "LOCAL"}],
            "Messages": [{"content": [{"image_url": {"url": "REMOTE"}}, {"file": {"file_data": "https://REMOTE"}},
                                      {"file": {"file_data": "LOCAL"}}]}]}),
        ),
        (
            ApiFormat::Gemini,
            json!({
            "tools": {"url_context": {"x": "REMOTE"}, "function_declarations": ["LOCAL"]},
            "system_instruction": {"parts": file}, "generateContentRequest": {"tools": [{"googleSearch": "REMOTE"}]},
            "contents": [{"parts": [file, {"text": "LOCAL"}, {"function_response": {"parts": [file]}}]}]}),
        ),
    ];
    for (api, body) in cases {
        let body = format!("{body:#}");
        let filtered = text(api, &body);
        serde_json::from_str::<Value>(&filtered).unwrap();
        assert!(!filtered.contains("REMOTE"), "{filtered}");
        assert_eq!(filtered.matches("LOCAL").count(), body.matches("LOCAL").count(), "{filtered}");
        assert_eq!(run(api, &body, &["*"]).unwrap().body, body);
    }
}

#[test]
fn all_else_keeps_its_bytes() {
    let body = r#"{ "z" : 1.50, "tools":[ {"type":"web_\u0073earch_20250305"} , {"name":"\u00e9"} ],"messages":[ ] }"#;
    assert_eq!(
        text(ApiFormat::Messages, body),
        r#"{ "z" : 1.50, "tools":[ {"name":"\u00e9"} ],"messages":[ ] }"#
    );
    assert_eq!(run(ApiFormat::Messages, body, &["web_search*"]).unwrap().body, body);
    let later = r#""input":[{"type":"additional_tools","tools":[{"type":"custom"}]}]"#;
    let only =
        format!(r#"{{"tools":[{{"type":"web_search"}}],"tool_choice":"auto","model":"a/b:online",{later}}}"#);
    assert_eq!(text(ApiFormat::Responses, &only), format!(r#"{{"model":"a/b",{later}}}"#));
}

#[test]
fn a_request_that_depends_on_a_providers_tool_is_refused_until_that_is_allowed() {
    let (search, own) =
        (json!({"type": "web_search_20250305", "name": "web_search"}), json!({"type": "custom"}));
    let forced = json!({"type": "tool", "name": "web_search"});
    for (api, body, name) in [
        (ApiFormat::Messages, json!({"tools": [search]}), "web_search_20250305"),
        (ApiFormat::Messages, json!({"tools": [own, search], "tool_choice": forced}), "web_search_20250305"),
        (
            ApiFormat::Messages,
            json!({"tools": [{"type": "code_execution_20250825"}]}),
            "code_execution_20250825",
        ),
        (ApiFormat::Messages, json!({"mcp_servers": [{}]}), "mcp_servers"),
        (ApiFormat::Responses, json!({"tools": [{"type": "file_search"}]}), "file_search"),
        (ApiFormat::Responses, json!({"tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]}), "mcp"),
        (
            ApiFormat::Responses,
            json!({"tools": [own, {"type": "mcp"}], "tool_choice": {"type": "mcp"}}),
            "mcp",
        ),
        (ApiFormat::Responses, json!({"tools": [own], "prompt": {"id": "p"}}), "prompt"),
        (ApiFormat::ChatCompletions, json!({"web_search_options": {}}), "web_search_options"),
        (ApiFormat::ChatCompletions, json!({"plugins": [{"id": "web"}]}), "plugin:web"),
        (ApiFormat::ChatCompletions, json!({"model": "a/b:online"}), "search_model"),
        (ApiFormat::ChatCompletions, json!({"tools": [own], "preset": "p"}), "preset"),
        (ApiFormat::Gemini, json!({"tools": [{"googleSearch": {}}]}), "googleSearch"),
        (ApiFormat::Gemini, json!({"tools": [{"urlContext": {}}]}), "urlContext"),
        (ApiFormat::Gemini, json!({"cached_content": "c"}), "cachedContent"),
    ] {
        let body = body.to_string();
        let refused = run(api, &body, &[]).unwrap_err();
        assert!(
            refused.reason.contains(&format!("add \"{name}\" to allowProviderTools")),
            "{body}: {refused:?}"
        );
        assert_eq!(run(api, &body, &[name]).unwrap().body, body);
    }
}

#[test]
fn a_chat_stream_is_made_to_report_usage() {
    for (options, added) in
        [("null", true), (r#"{"include_usage":false}"#, true), (r#"{"include_usage":true}"#, false)]
    {
        let body = format!(r#"{{"stream":true,"stream_options":{options}}}"#);
        let filtered = run(ApiFormat::ChatCompletions, &body, &[]).unwrap();
        assert_eq!(filtered.body, r#"{"stream":true,"stream_options":{"include_usage":true}}"#);
        assert_eq!(filtered.added_usage_event, added);
    }
}

#[test]
fn a_body_with_two_readings_or_no_bill_is_refused() {
    let deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(200), "]".repeat(200));
    let nested = format!(r#"{{"messages":{}1{}}}"#, r#"{"content":"#.repeat(40), "}".repeat(40));
    let wide = format!(r#"{{"a":[{}0]}}"#, "0,".repeat(1_000_000));
    for (body, says) in [
        ("", "EOF"),
        ("[]", "not a JSON object"),
        ("{} {}", "trailing"),
        (r#"{"a":{"x":1,"\u0078":2}}"#, "repeated"),
        (r#"{"tools":[],"Tools":[]}"#, "another key"),
        (r#"{"toolſ":[]}"#, "another key"),
        (r#"{"tools":[[{"type":"mcp"}]]}"#, "within a list"),
        (r#"{"stream":"true"}"#, "true or false"),
        (r#"{"background":true}"#, "background"),
        (r#"{"model":"a prompt"}"#, "model's name"),
        (r#"{"model":"gpt-4o-search-preview"}"#, "search_model"),
        (r#"{"models":["a/b:online"]}"#, "search_model"),
        (r#"{"model":"a/b@preset/c"}"#, "preset"),
        (&deep, "recursion"),
        (&nested, "too deeply"),
        (&wide, "values"),
    ] {
        let refused = run(ApiFormat::ChatCompletions, body, &[]).unwrap_err();
        assert!(refused.reason.contains(says), "{says}: {refused:?}");
    }
    assert!(
        run(ApiFormat::ChatCompletions, r#"{"model":"nousresearch/hermes","background":false}"#, &[]).is_ok()
    );
}

#[test]
fn a_profile_picks_the_model_and_its_host() {
    let routing = Routing {
        model_map: vec![("*SONNET*".into(), "z-ai/glm".into())],
        preference: Some(json!({"order": ["z-ai"]})),
        session_id: Some("run".into()),
    };
    let route =
        |body: &'static str| filter(ApiFormat::Messages, &body.into(), &[], Some(&routing)).unwrap().body;
    let mapped = r#"{"model":"z-ai/glm","provider":{"order":["z-ai"]},"session_id":"run"}"#;
    assert_eq!(route(r#"{"model":"claude-sonnet-5","context_management":{}}"#), mapped);
    assert_eq!(route(r#"{"model":"other","provider":{}}"#), r#"{"model":"other","provider":{}}"#);
}

fn any_json() -> impl Strategy<Value = Value> {
    let words =
        "tools|type|content|messages|input|source|parts|contents|image_url|tool_choice|custom|url|name";
    let leaf = prop_oneof![Just(Value::Null), Just(json!(1)), words.prop_map(Value::from)];
    leaf.prop_recursive(5, 48, 4, move |inner| {
        let array = prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from);
        prop_oneof![array, prop::collection::vec((words, inner), 0..4).prop_map(Value::from_iter)]
    })
}

proptest! {
    #[test]
    fn the_result_is_json_with_nothing_left_to_remove(tools in any_json(), list in any_json()) {
        let body = format!("{:#}", json!({"tools": tools, "messages": list, "input": list, "contents": list}));
        for api in [ApiFormat::Messages, ApiFormat::Responses, ApiFormat::ChatCompletions, ApiFormat::Gemini] {
            let Ok(once) = run(api, &body, &[]) else { continue };
            let twice = filter(api, &once.body, &[], None).unwrap();
            prop_assert!(twice.removed.is_empty() && twice.body == once.body);
            prop_assert_eq!(once.removed.is_empty(), once.body == body);
        }
    }
}
