# frozen_string_literal: true

module VernierRs
  # Has the sampler step aside around +trap+ and +exec+, from the first profile that sends signals.
  module Interception
    TARGETS = { trap: [Signal, Kernel], exec: [Process, Kernel] }.freeze
    EXITS = { exit!: [Process, Kernel], daemon: [Process] }.freeze

    @installed = false

    class << self
      def install
        return if @installed

        @installed = true
        intercept_all(TARGETS)
      end

      # Calls +leaving+ before anything that ends the process without its at_exit blocks, and
      # +staying+, with what that returned, if the process goes on.
      def observe_exits(observer)
        Native.exit_observer = observer
        install
        intercept_all(EXITS)
      end

      private

      def intercept_all(targets)
        targets.each do |name, modules|
          modules.each do |owner|
            intercept(owner.singleton_class, name, owner)
            intercept(owner, name, Object.new) if owner.private_method_defined?(name, false)
          end
        end
      end

      # A method that other Ruby code has replaced is left alone.
      def intercept(owner, name, receiver)
        method = own_method(owner, name, receiver)
        return if method.nil? || method.source_location || owner.frozen?

        quietly { Native.intercept(owner, name.name, method, !owner.singleton_class?) }
      end

      # The definition under any module that was prepended.
      def own_method(owner, name, receiver)
        method = owner.instance_method(name).bind(receiver)
        method = method.super_method until method.nil? || method.owner == owner
        method
      rescue NameError
        nil
      end

      def quietly
        verbose = $VERBOSE
        $VERBOSE = nil
        yield
      ensure
        $VERBOSE = verbose
      end
    end
  end
  private_constant :Interception
end
