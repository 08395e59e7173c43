//! Diesel's table definitions. They must match the schema in `migrations/`.

diesel::table! {
    tenants (id) {
        id -> BigInt,
        name -> Text,
        revision -> BigInt,
    }
}

diesel::table! {
    users (id) {
        id -> BigInt,
        tenant_id -> BigInt,
        name -> Text,
        role -> Text,
        password_hash -> Text,
        created_at -> BigInt,
        created_by -> Text,
        modified_at -> BigInt,
        modified_by -> Text,
    }
}

diesel::table! {
    api_tokens (id) {
        id -> BigInt,
        tenant_id -> BigInt,
        user_id -> BigInt,
        name -> Text,
        role -> Text,
        token_hash -> Text,
        created_at -> BigInt,
        expires_at -> Nullable<BigInt>,
    }
}

diesel::table! {
    trail (id) {
        id -> BigInt,
        tenant_id -> BigInt,
        recorded_at -> BigInt,
        user_name -> Text,
        token_name -> Nullable<Text>,
        address -> Nullable<Text>,
        operation -> Text,
        path -> Text,
        details -> Nullable<Text>,
        action_count -> BigInt,
    }
}

diesel::table! {
    trail_actions (entry_id, action_id) {
        entry_id -> BigInt,
        action_id -> BigInt,
        controller_id -> Text,
        set_id -> BigInt,
    }
}

diesel::table! {
    sessions (token_hash) {
        token_hash -> Text,
        user_id -> BigInt,
        expires_at -> BigInt,
    }
}

diesel::table! {
    settings (tenant_id, key) {
        tenant_id -> BigInt,
        key -> Text,
        value -> Text,
        created_at -> BigInt,
        created_by -> Text,
        modified_at -> BigInt,
        modified_by -> Text,
    }
}

diesel::table! {
    module_types (id) {
        id -> BigInt,
        tenant_id -> BigInt,
        key -> Text,
        name -> Text,
        description -> Nullable<Text>,
        colour -> Nullable<Text>,
        deleted -> Bool,
        min_artifacts -> Integer,
        max_assignments -> Integer,
        created_at -> BigInt,
        created_by -> Text,
        modified_at -> BigInt,
        modified_by -> Text,
    }
}

diesel::table! {
    set_types (id) {
        id -> BigInt,
        tenant_id -> BigInt,
        key -> Text,
        name -> Text,
        description -> Nullable<Text>,
        colour -> Nullable<Text>,
        deleted -> Bool,
        created_at -> BigInt,
        created_by -> Text,
        modified_at -> BigInt,
        modified_by -> Text,
    }
}

diesel::table! {
    set_type_slots (set_type_id, module_type_id) {
        set_type_id -> BigInt,
        module_type_id -> BigInt,
        mandatory -> Bool,
    }
}

diesel::table! {
    target_types (id) {
        id -> BigInt,
        tenant_id -> BigInt,
        key -> Text,
        name -> Text,
        description -> Nullable<Text>,
        colour -> Nullable<Text>,
        deleted -> Bool,
        created_at -> BigInt,
        created_by -> Text,
        modified_at -> BigInt,
        modified_by -> Text,
    }
}

diesel::table! {
    compatible_types (target_type_id, set_type_id) {
        target_type_id -> BigInt,
        set_type_id -> BigInt,
    }
}

diesel::table! {
    module_metadata (module_id, key) {
        module_id -> BigInt,
        key -> Text,
        value -> Text,
        target_visible -> Bool,
    }
}

diesel::table! {
    modules (id) {
        id -> BigInt,
        tenant_id -> BigInt,
        type_id -> BigInt,
        name -> Text,
        version -> Text,
        description -> Nullable<Text>,
        vendor -> Nullable<Text>,
        locked -> Bool,
        deleted -> Bool,
        created_at -> BigInt,
        created_by -> Text,
        modified_at -> BigInt,
        modified_by -> Text,
    }
}

diesel::table! {
    artifacts (id) {
        id -> BigInt,
        tenant_id -> BigInt,
        module_id -> BigInt,
        filename -> Text,
        size -> BigInt,
        md5 -> Text,
        sha1 -> Text,
        sha256 -> Text,
        created_at -> BigInt,
        created_by -> Text,
        modified_at -> BigInt,
        modified_by -> Text,
        retained -> Bool,
        unlisted -> Bool,
    }
}

diesel::table! {
    sets (id) {
        id -> BigInt,
        tenant_id -> BigInt,
        type_id -> BigInt,
        name -> Text,
        version -> Text,
        description -> Nullable<Text>,
        migration_step -> Bool,
        locked -> Bool,
        deleted -> Bool,
        valid -> Bool,
        created_at -> BigInt,
        created_by -> Text,
        modified_at -> BigInt,
        modified_by -> Text,
    }
}

diesel::table! {
    set_modules (set_id, module_id) {
        set_id -> BigInt,
        module_id -> BigInt,
    }
}

diesel::table! {
    policies (id) {
        id -> BigInt,
        tenant_id -> BigInt,
        digest -> Text,
        source -> Text,
        rules -> Text,
    }
}

diesel::table! {
    targets (id) {
        id -> BigInt,
        tenant_id -> BigInt,
        controller_id -> Text,
        name -> Text,
        description -> Nullable<Text>,
        group_name -> Nullable<Text>,
        type_id -> Nullable<BigInt>,
        token -> Text,
        status -> Text,
        offer -> Nullable<Text>,
        assigned_set_id -> Nullable<BigInt>,
        installed_set_id -> Nullable<BigInt>,
        installed_action_id -> Nullable<BigInt>,
        installed_device_id -> Nullable<BigInt>,
        installed_at -> Nullable<BigInt>,
        request_attributes -> Bool,
        auto_confirm -> Nullable<Text>,
        newest_action_id -> Nullable<BigInt>,
        action_count -> Integer,
        created_at -> BigInt,
        created_by -> Text,
        modified_at -> BigInt,
        modified_by -> Text,
        offer_gate -> Nullable<Text>,
        poll_check -> Nullable<Text>,
        installed_uncertain -> Bool,
        install_record -> Nullable<Text>,
        previous_set_id -> Nullable<BigInt>,
        unreported_set_id -> Nullable<BigInt>,
    }
}

diesel::table! {
    sightings (target_id) {
        target_id -> BigInt,
        polled_at -> Nullable<BigInt>,
        address -> Nullable<Text>,
        downloaded_at -> Nullable<BigInt>,
    }
}

diesel::table! {
    attributes (target_id, key) {
        target_id -> BigInt,
        key -> Text,
        value -> Text,
    }
}

diesel::table! {
    target_metadata (target_id, key) {
        target_id -> BigInt,
        key -> Text,
        value -> Text,
    }
}

diesel::table! {
    set_metadata (set_id, key) {
        set_id -> BigInt,
        key -> Text,
        value -> Text,
    }
}

diesel::table! {
    target_tags (id) {
        id -> BigInt,
        tenant_id -> BigInt,
        name -> Text,
        description -> Nullable<Text>,
        colour -> Nullable<Text>,
        created_at -> BigInt,
        created_by -> Text,
        modified_at -> BigInt,
        modified_by -> Text,
    }
}

diesel::table! {
    set_tags (id) {
        id -> BigInt,
        tenant_id -> BigInt,
        name -> Text,
        description -> Nullable<Text>,
        colour -> Nullable<Text>,
        created_at -> BigInt,
        created_by -> Text,
        modified_at -> BigInt,
        modified_by -> Text,
    }
}

diesel::table! {
    tagged_targets (target_id, tag_id) {
        target_id -> BigInt,
        tag_id -> BigInt,
    }
}

diesel::table! {
    changed_targets (id) {
        id -> BigInt,
        target_id -> BigInt,
    }
}

diesel::table! {
    passed_sets (target_id, set_id) {
        target_id -> BigInt,
        set_id -> BigInt,
    }
}

diesel::table! {
    sources (id) {
        id -> BigInt,
        tenant_id -> BigInt,
        kind -> Text,
        name -> Text,
        description -> Nullable<Text>,
        decided_by -> Nullable<Text>,
        approval_remark -> Nullable<Text>,
        query -> Text,
        set_id -> BigInt,
        migration_step -> Bool,
        weight -> Integer,
        timing -> Text,
        confirmation_required -> Bool,
        start_at -> Nullable<BigInt>,
        dynamic -> Nullable<Text>,
        policy_id -> Nullable<BigInt>,
        status -> Text,
        total_targets -> BigInt,
        counts -> Text,
        breaker -> Text,
        breaker_open -> Bool,
        safety -> Nullable<Text>,
        done_up_to -> Nullable<BigInt>,
        search_at -> Nullable<BigInt>,
        due_at -> Nullable<BigInt>,
        created_at -> BigInt,
        created_by -> Text,
        modified_at -> BigInt,
        modified_by -> Text,
        pause -> Nullable<Text>,
        reinstall -> Bool,
        skip_reassigned -> Nullable<Text>,
    }
}

diesel::table! {
    rollout_groups (id) {
        id -> BigInt,
        source_id -> BigInt,
        name -> Text,
        description -> Nullable<Text>,
        definition -> Text,
        status -> Text,
        total_targets -> BigInt,
        counts -> Text,
        slices -> Integer,
        slices_scheduled -> Integer,
        slices_started -> Integer,
        acknowledged_failures -> BigInt,
        acknowledged_at -> BigInt,
    }
}

diesel::table! {
    group_slices (group_id, number) {
        group_id -> BigInt,
        number -> Integer,
        targets -> Text,
    }
}

diesel::table! {
    target_filters (id) {
        id -> BigInt,
        tenant_id -> BigInt,
        name -> Text,
        query -> Text,
        source_id -> Nullable<BigInt>,
        created_at -> BigInt,
        created_by -> Text,
        modified_at -> BigInt,
        modified_by -> Text,
    }
}

diesel::table! {
    actions (id) {
        id -> BigInt,
        tenant_id -> BigInt,
        target_id -> BigInt,
        set_id -> BigInt,
        source_id -> Nullable<BigInt>,
        group_id -> Nullable<BigInt>,
        migration_step -> Bool,
        weight -> Integer,
        force_type -> Text,
        force_time -> Nullable<BigInt>,
        maintenance_window -> Nullable<Text>,
        status -> Text,
        ended -> Bool,
        phase -> Nullable<Text>,
        device_id -> Nullable<BigInt>,
        last_status_code -> Nullable<Integer>,
        policy_id -> Nullable<BigInt>,
        retry_state -> Nullable<Text>,
        retry_count -> Integer,
        automatic_retries -> Integer,
        deadline_from -> Nullable<BigInt>,
        last_retry_code -> Nullable<Integer>,
        next_retry_at -> Nullable<BigInt>,
        failure_cause -> Nullable<Text>,
        failure_code -> Nullable<Integer>,
        due_at -> Nullable<BigInt>,
        log_length -> BigInt,
        log_newest -> Text,
        created_at -> BigInt,
        created_by -> Text,
        modified_at -> BigInt,
        modified_by -> Text,
    }
}

diesel::table! {
    action_log (action_id, number) {
        action_id -> BigInt,
        number -> BigInt,
        entry_type -> Text,
        reported_at -> BigInt,
        device_time -> Nullable<BigInt>,
        attempt -> Nullable<BigInt>,
        code -> Nullable<Integer>,
        details -> Text,
    }
}

diesel::table! {
    attempts (device_id) {
        device_id -> BigInt,
        tenant_id -> BigInt,
        action_id -> BigInt,
        number -> Integer,
        ended_at -> BigInt,
        outcome -> Text,
        code -> Nullable<Integer>,
        cause -> Nullable<Text>,
        message -> Nullable<Text>,
        delay -> Nullable<BigInt>,
        retried_by -> Nullable<Text>,
        retried_at -> Nullable<BigInt>,
        reason -> Nullable<Text>,
    }
}

diesel::table! {
    idempotency_keys (tenant_id, key) {
        tenant_id -> BigInt,
        key -> Text,
        fingerprint -> Text,
        record -> Nullable<Text>,
        created_at -> BigInt,
    }
}

diesel::joinable!(actions -> sets (set_id));
diesel::joinable!(actions -> targets (target_id));

diesel::table! {
    webhooks (id) {
        id -> BigInt,
        tenant_id -> BigInt,
        name -> Text,
        url -> Text,
        secret -> Text,
        topics -> Text,
        batch_seconds -> BigInt,
        message_id -> Nullable<Text>,
        message -> Nullable<Text>,
        not_before -> BigInt,
        failures -> BigInt,
        last_error -> Nullable<Text>,
        delivered_at -> Nullable<BigInt>,
        created_at -> BigInt,
        created_by -> Text,
        modified_at -> BigInt,
        modified_by -> Text,
    }
}

diesel::table! {
    // Diesel requires a primary key in the definition, although the table has none.
    tallies (tenant_id) {
        tenant_id -> BigInt,
        subject -> Text,
        status -> Text,
        ended -> Bool,
        retry_state -> Nullable<Text>,
        set_id -> Nullable<BigInt>,
        amount -> BigInt,
    }
}

diesel::table! {
    notices (id) {
        id -> BigInt,
        webhook_id -> BigInt,
        due_at -> BigInt,
        notice -> Text,
    }
}

diesel::table! {
    hold_revisions (tenant_id) {
        tenant_id -> BigInt,
        revision -> BigInt,
    }
}

diesel::table! {
    action_safety (action_id) {
        action_id -> BigInt,
        state -> Text,
        verification -> Nullable<Text>,
        omission -> Nullable<Text>,
    }
}

diesel::table! {
    exclusion_chunks (source_id, number) {
        source_id -> BigInt,
        number -> Integer,
        targets -> Text,
    }
}

diesel::table! {
    set_breakers (set_id) {
        set_id -> BigInt,
        tenant_id -> BigInt,
        breaker -> Text,
    }
}

diesel::table! {
    gates (tenant_id, source_id, set_id) {
        tenant_id -> BigInt,
        source_id -> Nullable<BigInt>,
        set_id -> Nullable<BigInt>,
        gate -> Text,
    }
}

diesel::table! {
    uptime (started_at) {
        started_at -> BigInt,
        ended_at -> BigInt,
    }
}

diesel::joinable!(api_tokens -> users (user_id));
diesel::joinable!(artifacts -> modules (module_id));
diesel::joinable!(hold_revisions -> tenants (tenant_id));
diesel::joinable!(modules -> module_types (type_id));
diesel::joinable!(sessions -> users (user_id));
diesel::joinable!(set_modules -> sets (set_id));
diesel::joinable!(set_type_slots -> module_types (module_type_id));
diesel::joinable!(sets -> set_types (type_id));
diesel::joinable!(sightings -> targets (target_id));
diesel::joinable!(sources -> sets (set_id));
diesel::joinable!(targets -> target_types (type_id));
diesel::joinable!(users -> tenants (tenant_id));

diesel::allow_tables_to_appear_in_same_query!(
    action_safety,
    actions,
    api_tokens,
    artifacts,
    gates,
    hold_revisions,
    module_types,
    modules,
    notices,
    sessions,
    set_modules,
    set_type_slots,
    set_types,
    sets,
    sightings,
    sources,
    target_types,
    targets,
    tenants,
    users,
    webhooks,
);
